// Keeps a tick, a key or a click on the thing that the operator meant it for.
"use strict";

const ticks = () => all("#page form[method=post] [type=checkbox][name]");
const tickName = (box) => `${box.name}=${box.value}`;
holds.push(() => ticks().some((box) => box.checked !== box.defaultChecked) && "Held for selection");

// After Back, a browser would put ticks where they were, and not on what they were on.
function rememberTicks() {
  const changed = ticks().filter((box) => box.checked !== box.defaultChecked);
  history.replaceState({ ticks: changed.map(tickName) }, "");
}
addEventListener("change", (event) => event.target.type === "checkbox" && rememberTicks());
addEventListener("pageshow", (event) => {
  if (event.persisted) resetForms();
  for (const box of ticks()) {
    if (history.state?.ticks?.includes(tickName(box))) box.checked = !box.defaultChecked;
  }
  refresh();
});

// A refresh may bring other defaults. Once the operator types in a form, its fields stay as they read.
addEventListener("input", ({ target }) => {
  for (const field of target.closest("[data-pins-fields]")?.querySelectorAll("label input") ?? []) {
    if (field !== target) field.value = String(field.value);
  }
});

function resetForms(selector = "#page form") {
  for (const form of all(selector)) HTMLFormElement.prototype.reset.call(form);
}

// What each control acts on, from the top of the page down. A notice counts, since it takes room.
const TARGETS = `#page .notice:not([data-keep]), #page form[method=post],
  #page form[method=post] :is([type=checkbox], [type=hidden]):not([name=csrf], [name=submission], [name=back])`;
const targetOf = (node) => node.getAttribute("action") ?? node.getAttribute("value");

let pointedRow;
function point(event) {
  const row = event.type === "pointerover" && event.pointerType === "mouse" && event.target.closest("#page :is(tr, li)");
  if (row === pointedRow) return;
  pointedRow = row;
  if (row) return;
  refresh();
}
addEventListener("pointerover", point);
root.addEventListener("pointerleave", point);

holds.push(() => {
  if (!pending || !pointedRow) return false;
  const shown = all(TARGETS), fresh = parse(pending).querySelectorAll(TARGETS);
  const upToPointer = shown.slice(0, shown.findLastIndex((node) => pointedRow.contains(node)) + 1);
  return upToPointer.some((node, at) => !fresh[at] || targetOf(node) !== targetOf(fresh[at])) && "Held under the pointer";
});

// By the second click of a double click, the button under the pointer may be another.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("#page :is(a, form button, [type=submit])")) event.preventDefault();
}, true);

addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.closest("#page form[method=post]")) return;
  // Enter would press the form's first button, whatever that does.
  const choosing = event.target.matches("[type=checkbox], [type=radio], select");
  if (choosing || (event.repeat && !event.target.matches("textarea"))) event.preventDefault();
  if (event.target.matches("tbody [type=checkbox]")) event.target.closest("tr").querySelector("a")?.click();
});
