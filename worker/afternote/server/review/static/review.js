// Keys, and decisions without a reload. Without this script every button still works, as a plain form.
"use strict";

const links = [...document.querySelectorAll(".link")];
const preview = document.getElementById("preview");
const MOVES = { arrowdown: 1, j: 1, arrowup: -1, k: -1 };
const decided = []; // the rows to undo, latest last
let current = null;
let sending = Promise.resolve(); // one request at a time, so that an undo never overtakes its decision

function choose(row) {
  current?.classList.remove("current");
  current = row ?? null;
  current?.classList.add("current");
}

function goTo(row) {
  choose(row);
  const target = row ?? document.getElementById("next");
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: "center" });
}

const isOpen = (row) => !row.classList.contains("decided");
const isInView = (row) => {
  const { top, bottom } = row.getBoundingClientRect();
  return (top + bottom) / 2 > 0 && (top + bottom) / 2 < innerHeight;
};
const nextOpen = (row) => links.slice(links.indexOf(row) + 1).find(isOpen) ?? links.find(isOpen);

async function send(form, body) {
  const options = { method: "POST", body, headers: { Accept: "application/json" }, keepalive: true };
  const response = await fetch(form.action, { ...options, signal: AbortSignal.timeout(20000) });
  if (response.redirected || response.status === 403) location.reload(); // the login has ended
  return { ok: response.ok, message: (await response.json()).message };
}

function recount(change) {
  const waiting = document.getElementById("waiting");
  waiting.dataset.count = Number(waiting.dataset.count) + change;
  waiting.textContent = Number(waiting.dataset.count).toLocaleString("en");
}

// A row changes at once and keeps its height, so no key is lost and a second tap cannot land on another link.
function act(row, form, button) {
  const deciding = form.classList.contains("choices");
  if (deciding !== isOpen(row)) return;
  const body = new URLSearchParams(new FormData(form, button));
  const [outcome, error] = [row.querySelector(".outcome strong"), row.querySelector(".error")];
  row.classList.toggle("decided", deciding);
  error.textContent = "";
  if (deciding) {
    outcome.textContent = "Saving…";
    decided.push(row);
  }
  sending = sending.then(async () => {
    const failed = { ok: false, message: "The server did not answer, so this may not be saved. Reload the page." };
    const { ok, message } = await send(form, body).catch(() => failed);
    if (ok && deciding) outcome.textContent = message;
    else if (message !== "Undone") error.textContent = message;
    if (ok) return recount(deciding ? -1 : 1);
    row.classList.toggle("decided", !deciding);
    choose(null); // the next key must not decide another link unseen
    row.scrollIntoView({ block: "center" });
  });
}

for (const row of links) {
  row.addEventListener("focusin", () => choose(row));
  row.addEventListener("submit", (event) => {
    event.preventDefault();
    act(row, event.target, event.submitter);
  });
}

for (const link of document.querySelectorAll("[data-preview]")) {
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    preview.showModal();
    await sending;
    preview.querySelector("iframe").contentWindow.location.replace(link.href);
  });
}
// The next patient's handout must never open with this one's still showing.
preview.addEventListener("close", () => preview.querySelector("iframe").contentWindow.location.replace("about:blank"));

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!links.length || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  if (preview.open) {
    if (key === "h" && !event.repeat) preview.close();
  } else if (key in MOVES) {
    event.preventDefault();
    goTo(current ? (links[links.indexOf(current) + MOVES[key]] ?? current) : (links.find(isOpen) ?? links[0]));
  } else if (key === "z" && !event.repeat) {
    const row = current && !isOpen(current) ? current : decided.findLast((each) => !isOpen(each));
    row?.querySelector(".outcome button").click();
    if (row) goTo(row);
  } else if (current && isOpen(current) && !event.repeat) {
    const row = current;
    const control = row.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (control && !isInView(row)) return goTo(row); // nobody decides a link that they cannot see
    control?.click();
    if (!isOpen(row)) goTo(nextOpen(row));
  }
});

// Back must not bring patient data out of the browser's memory after a logout.
addEventListener("pagehide", () => (document.body.hidden = true));
addEventListener("pageshow", (event) => event.persisted && location.reload());

const asked = new URLSearchParams(location.search).get("id");
const named = links.find((row) => row.querySelector("[name=id]").value === asked);
if (named && !isOpen(named)) decided.push(named);
if (named && isOpen(named)) goTo(named);
else choose(links.find(isOpen));
document.getElementById("q")?.select();
