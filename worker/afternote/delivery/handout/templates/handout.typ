// The handout in print. pdf.py passes a `Handout` as JSON, and a string in Typst is never read as markup.
#let handout = json(bytes(sys.inputs.handout))
#let codes = json(bytes(sys.inputs.codes))
#let read-logo(numbers) = bytes(json(bytes(numbers)))  // a function, so that Typst remembers its result
#let logo = read-logo(sys.inputs.logo)
#let (ink, soft, accent, tint, rule) = ("#1b2733", "#46535f", "#0b5a75", "#eaf4f7", "#c9d6dc").map(rgb)
#let (width, height) = (8.5in - 2 * 0.7in, 11in - 2 * 0.55in)

#set document(title: handout.heading, date: none)
#set text(font: json(bytes(sys.inputs.fonts)), fallback: false, fill: ink, lang: handout.language, hyphenate: false)
#set par(leading: 0.5em, spacing: 0.6em)
#set page(paper: "us-letter", margin: (x: 0.7in, y: 0.55in), footer: context {
  let last = counter(page).final().first()
  if last > 1 { align(right, text(9pt, soft)[#handout.page_label #counter(page).display() / #last]) }
})

// A word too long for a line, such as an address, may break anywhere.
#let breakable(words) = words.split(" ").map(word => {
  if word.len() > 60 { word.matches(regex(".{1,8}\\p{M}*")).map(part => box(part.text)).join() } else { word }
}).join(" ")

#let letterhead = {
  let name = if handout.hospital != "" { text(1.25em, accent, weight: "bold", breakable(handout.hospital)) }
  if logo.len() > 0 {
    let picture = image(logo, height: 0.55in, alt: if name == none { "Logo" } else { handout.hospital })
    context {
      let natural = measure(picture).width
      let fitted = if natural > 2.4in { image(logo, width: 2.4in, alt: picture.alt) } else { picture }
      grid(columns: (auto, 1fr), column-gutter: 12pt, align: horizon, fitted, name)
    }
  } else { name }
}

#let items = handout.groups.map(group => group.items).flatten()
#let last-item = items.last(default: none)

// The gap keeps a camera from seeing two codes at once. The last item stays on the page of the closing lines.
#let item(it, code-size) = block(breakable: false, sticky: it == last-item, above: 1.6em, below: 1.6em, grid(
  columns: (1fr, code-size),
  column-gutter: 16pt,
  {
    heading(level: 3, text(lang: if it.language.len() == 2 { it.language } else { handout.language }, breakable(it.title)))
    par(it.reason)
    if it.summary != "" { par(text(0.92em, soft, it.summary)) }
    par(text(0.92em, accent, link(it.url, breakable(it.url))))
  },
  if codes.at(it.url) != "" { image(bytes(codes.at(it.url)), format: "svg", width: 100%, alt: it.code_label) },
))

#let sheet(size) = {
  set text(size)
  show heading.where(level: 1): set text(size * 1.4)
  show heading.where(level: 1): set block(above: size * 1.3, below: size * 0.9)
  show heading.where(level: 2): set text(size * 1.1, accent)
  show heading.where(level: 2): set block(
    width: 100%, above: size * 1.1, below: size * 0.9, inset: (x: 7pt, y: size * 0.5), radius: 3pt, fill: tint,
  )
  show heading.where(level: 3): set text(size * 1.1)
  show heading.where(level: 3): set block(above: 0pt, below: size * 0.65)

  letterhead
  heading(level: 1, handout.heading)
  if handout.visit != "" { par(text(weight: "bold", handout.visit)) }
  par(handout.introduction + " " + handout.how_to_scan)
  if handout.notice != "" { block(width: 100%, above: 0.9em, inset: 7pt, radius: 3pt, stroke: accent, handout.notice) }
  for group in handout.groups {
    heading(level: 2, group.heading)
    pad(x: 7pt, group.items.map(it => item(it, if size > 10pt { 0.78in } else { 0.7in })).join())
  }
  block(width: 100%, breakable: false, above: 1.2em, inset: (top: 0.9em), stroke: (top: rule), {
    par(text(1.1em, weight: "bold", breakable(handout.contact)))
    par(text(0.92em, handout.advice))
    if handout.credit != "" { par(text(0.8em, soft, handout.credit)) }
  })
}

// The largest type that keeps it on one sheet. Only up to five links are worth small type.
// DejaVu Sans is large for its size: its 11 points have the x-height of most fonts' 12.
#context {
  let links = items.len()
  let sizes = if links <= 5 { (11pt, 10pt, 9pt) } else if links <= 7 { (11pt, 10pt) } else { () }
  let size = sizes.find(size => measure(sheet(size), width: width).height <= height)
  sheet(if size == none { 11pt } else { size })
}
