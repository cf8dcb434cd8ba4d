"""HTML to text, with a line for each block, list item and table row. The C-CDA and Word readers build on it."""

import re
from collections.abc import Mapping

from lxml import etree
from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.intake.attachments.symbols import box, signs_of
from afternote.intake.attachments.tables import Row, table_text
from afternote.intake.attachments.values import TOO_LONG
from afternote.intake.attachments.xml_tree import within_node_limit
from afternote.settings.intake import MAX_NESTING

_DEEPEST_TABLE = 12  # each level copies the text within it

_PARAGRAPHS = {"p", "paragraph", "table", "section", "article", "blockquote", "hr", "pre", "fieldset"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6", "title", "legend"}
_LINES = {"div", "ul", "ol", "dl", "dt", "dd", "list", "caption", "text", "header", "footer", "address", "center"}
_LINES |= {"tr", "td", "th", "textarea", "form", "summary"}
_ITEMS = {"li", "item"}
_UNSEEN = {"head", "script", "style", "template", "del", "s", "strike", "svg", "datalist", "button"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden|line-through", re.IGNORECASE)
_FONT_STYLE = re.compile(r"font-family\s*:([^;]*)", re.IGNORECASE)
_STYLE_SHEET = re.compile(r"<style[^<>]*+>\s*+(?:<!--)?([^<]{0,100000})", re.IGNORECASE)
_MEDIA_RULES = re.compile(r"@media[^{@]*+\{(?:[^{}]*+\{[^{}]*+\})*+")
_RULE = re.compile(r"(?:^|\})([^{}]*+)\{([^{}]*+)")
_CLASS = re.compile(r"\w*\.([\w-]+)")
# A box that a picture or an icon font draws is told by its class, its file's name or its description.
_UNTICKED_NAME = re.compile(
    r"(?:un|not.?)(?:check|tick|selected)|(?:check|box)\w{0,3}[-_ ]?(?:off|empty|blank|false)|\b(?:fa|bi)-square\b",
    re.I,
)
_TICKED_NAME = re.compile(
    r"(?<![a-z])(?:checked|ticked|selected)|check-square|-check$|(?:check|box)[-_ ]?(?:on|true)\b", re.I
)
_NO_VALUE = {"hidden", "password", "submit", "button", "reset", "image", "file"}
_SPACE = re.compile(r"\s+")


class _Style(Struct, frozen=True):
    unseen: bool = False
    preformatted: bool = False
    signs: dict[int, str] | None = None


class _Table(Struct):
    depth: int  # of the element that opened it
    around: list[str]  # the text before it
    rows: list[Row]
    cell_depth: int = 0  # of the open cell, if there is one


class BlockCollector:
    """An lxml parser target. It builds no tree, so its cost is linear however tags nest."""

    def __init__(self, max_characters: int, classes: Mapping[str, str] | None = None) -> None:
        self._classes = classes  # the CSS of each
        self._room = 2 * max_characters  # white space is counted before it is folded
        self._pieces: list[str] = []
        self._open = [_Style()]
        self._tables: list[_Table] = []
        self._breaks = 0
        self._prefix = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > MAX_NESTING:
            raise PermanentError(f"the markup is nested more than {MAX_NESTING} deep")
        if self._classes and "class" in attributes:
            css = (self._classes.get(name, "") for name in attributes["class"].split())
            attributes = {**attributes, "style": ";".join([attributes.get("style", ""), *css])}
        self._open.append(style := _style_of(tag, attributes, self._open[-1]))
        if style.unseen:
            return
        if tag == "br":
            self._breaks = min(self._breaks + 1, 2)
        else:
            self._break(2 if tag in _HEADINGS else _breaks_around(tag))
        if tag in ("table", "tr", "td", "th"):
            self._start_table_part(tag)
        elif tag in _ITEMS:
            self._prefix = "- "
        if attributes and (shown := _control_text(tag, attributes)):
            self.data(shown)

    def end(self, tag: str) -> None:
        depth = len(self._open)
        if depth == 1 or self._open.pop().unseen:
            return
        table = self._tables[-1] if self._tables else None
        if table and depth == table.cell_depth:
            table.rows[-1].append(self._text().strip())
            self._pieces, table.cell_depth = table.around, 0
        elif table and depth == table.depth:
            self._tables.pop()
            self._write(table_text(table.rows))
        elif tag in _ITEMS:
            self._prefix = ""
        self._break(_breaks_around(tag))

    def data(self, text: str) -> None:
        style = self._open[-1]
        if style.unseen:
            return
        if text.isspace() and not style.preformatted:
            if not (self._breaks or self._prefix or self._pieces[-1:] == [" "]):
                self._pieces.append(" ")
            return
        self._room -= len(text)
        if self._room < 0:
            raise PermanentError(TOO_LONG)
        if style.signs:
            text = text.translate(style.signs)
        text = text if style.preformatted else _SPACE.sub(" ", text)
        self._write(self._prefix + text.lstrip() if self._prefix else text)
        self._prefix = ""

    def close(self) -> str:
        return re.sub(r"\n{3,}", "\n\n", self._text())

    def _text(self) -> str:
        return "\n".join(line.strip() for line in "".join(self._pieces).split("\n"))

    def _break(self, count: int) -> None:
        self._breaks = max(self._breaks, count)

    def _write(self, text: str) -> None:
        self._pieces.append("\n" * self._breaks + text)
        self._breaks = 0

    def _start_table_part(self, tag: str) -> None:
        table = self._tables[-1] if self._tables else None
        if table is None or table.cell_depth:
            if tag in ("table", "tr") and len(self._tables) < _DEEPEST_TABLE:
                self._tables.append(_Table(len(self._open), self._pieces, [[]]))
        elif tag == "tr" and table.rows[-1]:
            table.rows.append([])
        elif tag in ("td", "th"):
            self._pieces, table.cell_depth = [], len(self._open)
        if self._tables and tag == "table" and self._tables[-1].depth == len(self._open):
            self._write("")


def _style_of(tag: str, attributes: Mapping[str, str], outer: _Style) -> _Style:
    if outer.unseen:
        return outer
    css = attributes.get("style", "")
    hidden = "hidden" in attributes or attributes.get("revised") == "delete" or (css and _HIDING_STYLE.search(css))
    if hidden or tag in _UNSEEN or (tag == "option" and "selected" not in attributes):
        return _Style(unseen=True)
    if tag in ("pre", "textarea") or ("white-space" in css and "pre" in css):
        outer = replace(outer, preformatted=True)
    font = match[1] if css and (match := _FONT_STYLE.search(css)) else attributes.get("face")
    return replace(outer, signs=signs_of(font)) if font else outer


def _control_text(tag: str, attributes: Mapping[str, str]) -> str:
    """What a form's control shows."""
    if tag == "input":
        kind = attributes.get("type", "").lower()
        if kind in ("checkbox", "radio"):
            return box("checked" in attributes and attributes["checked"].lower() != "false")
        return "" if kind in _NO_VALUE else f" {attributes.get('value', '')} "
    if "aria-checked" in attributes:
        return box(attributes["aria-checked"] == "true")
    if tag not in ("img", "i", "span"):
        return ""
    file = attributes.get("src", "")
    names = " ".join((attributes.get("alt", ""), "" if file.startswith("data:") else file, attributes.get("class", "")))
    return box(False) if _UNTICKED_NAME.search(names) else box(True) if _TICKED_NAME.search(names) else ""


def _breaks_around(tag: str) -> int:
    return 2 if tag in _PARAGRAPHS else int(tag in _LINES or tag in _ITEMS or tag in _HEADINGS)


def html_text(html: str, max_characters: int) -> str:
    data = within_node_limit(html.encode())
    blocks = BlockCollector(max_characters, _classes(html))
    parser = etree.HTMLParser(target=blocks, encoding="utf-8", no_network=True, huge_tree=True)
    try:
        text: str = etree.fromstring(data, parser)
    except etree.LxmlError:
        raise PermanentError("the HTML cannot be parsed") from None
    return text


def _classes(html: str) -> dict[str, str]:
    """The rules for single classes in the first style sheet, apart from those for only some media."""
    sheet = _STYLE_SHEET.search(html)
    rules = _RULE.findall(_MEDIA_RULES.sub("", sheet[1])) if sheet else ()
    selected = ((_CLASS.fullmatch(each.strip()), css) for selectors, css in rules for each in selectors.split(","))
    classes = {found[1]: css[:1000] for found, css in selected if found}
    if classes and re.search("<script|onclick", html, re.IGNORECASE):  # what is hidden may be a section that unfolds
        return {name: css.replace("none", "") for name, css in classes.items()}
    return classes
