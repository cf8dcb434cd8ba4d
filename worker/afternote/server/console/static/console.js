// Keeps the overview current. Without this script the page still works, and a reload updates it.
"use strict";

const PAUSE_MILLISECONDS = 2000;
const live = document.getElementById("live");

// Changes only what differs, so that focus, selected text and opened details survive an update.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // A child is matched by its identity, not its place, so that it keeps its state when a list's order changes.
  const olds = Map.groupBy(old.childNodes, identity);
  const children = [...fresh.childNodes].map((child) => {
    const kept = olds.get(identity(child))?.shift();
    if (kept) patch(kept, child);
    return kept ?? child;
  });
  [...olds.values()].flat().forEach((child) => child.remove());
  children.forEach((child, at) => old.childNodes[at] === child || old.insertBefore(child, old.childNodes[at] ?? null));
}

// A button must never come to mean something else while it has the focus or is being pressed.
function identity(node) {
  return [node.nodeName, node.id, node.dataset?.key, node.getAttribute?.("action")].join();
}

async function update() {
  const response = await fetch(`live${location.search}`, { signal: AbortSignal.timeout(20000) });
  if (response.redirected) return location.assign(response.url);
  if (!response.ok) throw new Error(response.statusText);
  patch(live, new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live"));
  for (const [id, at] of chosen) choose(document.getElementById(id), at);
}

// Reads out one column of a chart, chosen by pointer, touch or arrow keys.
const chosen = new Map();

function choose(chart, at) {
  const columns = [...(chart?.querySelectorAll("g") ?? [])];
  if (!columns[at]) return;
  chosen.set(chart.id, at);
  columns.forEach((column, place) => column.classList.toggle("chosen", place === at));
  chart.querySelector(".readout").textContent = columns[at].querySelector("title").textContent;
}

live.addEventListener("pointerover", ({ target }) => {
  const chart = target.closest(".chart");
  if (chart) choose(chart, [...chart.querySelectorAll("g")].indexOf(target.closest("g")));
});

live.addEventListener("keydown", ({ target, key }) => {
  const [chart, step] = [target.closest(".chart"), { ArrowLeft: -1, ArrowRight: 1 }[key]];
  if (chart && step) choose(chart, chosen.has(chart.id) ? chosen.get(chart.id) + step : chart.querySelectorAll("g").length - 1);
});

function show(answering) {
  document.getElementById("offline").hidden = answering;
  document.body.classList.toggle("stale", !answering);
  document.title = answering ? live.dataset.title : "Not answering · Afternote";
}

async function keepUpdating() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
    await update().then(() => show(true), () => show(false));
  }
}

show(true);
keepUpdating();
