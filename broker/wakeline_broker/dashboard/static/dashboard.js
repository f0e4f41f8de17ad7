// Live refresh, keys and the theme. Every page and action also works without this file.
"use strict";

const root = document.documentElement;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
root.dataset.theme = localStorage.getItem("wakeline-theme") ?? "";

// Makes `old` look like `fresh`, and keeps each node that it can. Nodes with an id pair up by it.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const kind = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const drawn = (node) => !node.hasAttribute?.("data-keep"); // By the server, not by a script.
  const spare = Map.groupBy([...old.childNodes].filter(drawn), kind);
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = spare.get(kind(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node blurs it, so the others move around the one that has the focus.
  const anchor = wanted.find((node) => node.contains(document.activeElement));
  let next = old.firstChild;
  for (const node of wanted) {
    while (next && !drawn(next)) next = next.nextSibling;
    if (node === next || node === anchor) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

// On a phone a table's rows are cards, in which each cell stands under its column's heading.
function labelCells(page) {
  for (const cell of page.querySelectorAll(".table td")) {
    const heading = cell.closest("table").tHead?.rows[0].cells[cell.cellIndex];
    cell.dataset.label = cell.colSpan > 1 || heading?.querySelector(".skip") ? "" : heading?.textContent.trim() ?? "";
  }
  return page;
}

// After Back, a browser would fill in fields by their order, on a page that may have changed.
function prepare(page) {
  for (const form of page.querySelectorAll("#page form")) form.setAttribute("autocomplete", "off");
  return labelCells(page);
}
const parse = (html) => prepare(new DOMParser().parseFromString(html, "text/html"));
addEventListener("DOMContentLoaded", () => prepare(document));

const LIVE = ["Live", "good"], CONNECTING = ["Connecting…", "bad"];
const SILENCE = 4000; // A stream says something at least every three seconds.
let stream, pending, paused = false, link = CONNECTING, heardAt = Date.now(), askedAt = 0;
// Each gives a reason not to redraw the page just now, or false.
const holds = [() => !getSelection().isCollapsed && "Held for selection"];

function refresh() {
  const held = holds.reduce((reason, hold) => reason || hold(), false);
  if (pending && !paused && !held) {
    morph(one("#page"), parse(pending).querySelector("#page"));
    pending = null;
  }
  const ticked = one("#page [name=id]:checked");
  for (const button of all("[data-needs-selection]")) button.disabled = !ticked;
  const status = one("#live");
  if (!status) return;
  const [text, tone] =
    paused ? ["Paused", "warn"]
    : stream && Date.now() - heardAt > SILENCE ? ["No answer", "bad"]
    : held && (link === LIVE || !stream) ? [held, "warn"]
    : link;
  status.textContent = `● ${text}`;
  status.className = `toned ${tone}`;
}

function hear(news) {
  [link, heardAt] = [news, Date.now()];
  refresh();
}

function hangUp() {
  stream?.close();
  stream = null;
}

// A browser has six connections to a host, so a hidden tab gives its own up.
function listen() {
  hangUp();
  if (!one("#live") || paused || document.hidden) return;
  [stream, askedAt] = [new EventSource(location.href), Date.now()];
  stream.onopen = () => hear(LIVE);
  stream.onmessage = (event) => { pending = JSON.parse(event.data); hear(LIVE); };
  stream.addEventListener("same", () => hear(LIVE));
  stream.addEventListener("slow", () => hear(["Store is slow", "bad"]));
  stream.addEventListener("renew", listen);
  stream.addEventListener("gone", () => location.reload());
  stream.onerror = async ({ target }) => {
    link = CONNECTING;
    refresh();
    if (target.readyState !== EventSource.CLOSED) return;
    // A stream does not say why it was refused. If the viewer is no longer let in, show the reason.
    const answer = await fetch(location.href, { redirect: "manual" }).catch(() => null);
    if (answer?.type === "opaqueredirect" || [401, 403].includes(answer?.status)) location.reload();
    else setTimeout(() => stream === target && listen(), 3000);
  };
}

function connect() {
  listen();
  hear(CONNECTING);
}

// A frozen broker keeps its connections open. Behind a proxy, a new one may reach another broker.
setInterval(() => {
  if (stream && Date.now() - Math.max(heardAt, askedAt) > 2 * SILENCE) listen();
  refresh();
}, 1000);

function step(by) {
  const rows = all("#page tbody tr").filter((row) => row.querySelector("a, button"));
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, at + by)]?.querySelector("a, button").focus();
}

const commands = {
  j: () => step(1),
  k: () => step(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[name=id]")?.click(),
  "/": () => (one("[data-search]") ? one("[data-search]").focus() : one("nav a[href$='/jobs']")?.click()),
  "?": () => one("#keys").showModal(),
  p: () => { paused = !paused; connect(); },
  t: () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem("wakeline-theme", (root.dataset.theme = dark ? "light" : "dark"));
  },
};

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (typing && event.key === "Escape") event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const entry = /^[1-9]$/.test(event.key) && all("aside nav a")[event.key - 1];
  if (entry) entry.click();
  else if (Object.hasOwn(commands, event.key)) commands[event.key]();
  else return;
  event.preventDefault();
});
addEventListener("click", (event) => commands[event.target.dataset.command]?.());
addEventListener("change", (event) => {
  if (event.target.matches("[data-select-all]")) {
    for (const box of all("#page [name=id][type=checkbox]")) box.checked = event.target.checked;
  }
  refresh();
});
addEventListener("pageshow", connect);
addEventListener("pagehide", hangUp);
document.addEventListener("visibilitychange", connect);
document.addEventListener("selectionchange", refresh);
