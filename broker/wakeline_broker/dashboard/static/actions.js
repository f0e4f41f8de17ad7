// Sends a form without leaving its page, so that the operator keeps their place and what they typed.
"use strict";

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
// It changes with each answer, so a form that is sent again for want of one acts once.
let submissionId = newId();
let acting = false;
holds.unshift(() => acting && "Working…");

addEventListener("submit", (event) => {
  const form = event.target, button = event.submitter;
  if (!form.closest("#page") || event.defaultPrevented) return;
  const url = new URL(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", location);
  const fields = new URLSearchParams(new FormData(form, button));
  const method = form.getAttribute("method")?.toLowerCase() ?? "get";
  if (method === "dialog") return;
  event.preventDefault();
  if (acting) return;
  one("#problem")?.remove();
  if (method === "get") {
    url.search = fields;
    search(form, url);
  } else if (button?.hasAttribute("data-uses-search") && searchWasEdited()) {
    complain(button, { problem: "The search has changed since this list was found. Press Search first." });
  } else {
    act(form, button ?? form, url, fields);
  }
});

// Gives the server's answer: a problem, a question or a location. Nothing if it sent a page.
async function ask(url, options = {}) {
  const response = await fetch(url, { ...options, headers: { ...options.headers, accept: "application/json" } });
  if (response.headers.get("content-type") === "application/json") return response.json();
  if (response.status >= 500) throw new Error(response.statusText);
  return {};
}

async function search(form, url) {
  const answer = await ask(url).catch(() => ({}));
  if (answer.problem) complain(form, answer);
  else location.assign(url);
}

function searchWasEdited() {
  const edited = (field) => field.options
    ? field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected))
    : field.value !== field.defaultValue || field.checked !== field.defaultChecked;
  return all("#page [role=search] :is(input, select)").some(edited);
}

async function act(form, button, url, fields) {
  const headers = {}, question = button.dataset.confirm;
  if (question) {
    const asked = performance.now(), ticked = form.querySelectorAll("[type=checkbox][name]:checked").length;
    if (!confirm(question.replace("{ticked jobs}", `${ticked} selected job${ticked === 1 ? "" : "s"}`))) return;
    headers["wakeline-waited"] = (performance.now() - asked) / 1000;
  }
  fields.set("submission", submissionId);
  acting = true;
  hangUp(); // The stream would reload a page that the action removes.
  one("main > [role=status]")?.remove();
  refresh();
  try {
    const send = () => ask(url, { method: "POST", body: fields, headers });
    let answer = await send();
    while (answer.question && confirm(answer.question)) {
      for (const [name, value] of Object.entries(answer.fields)) fields.set(name, value);
      answer = await send();
    }
    if (!answer.passing) submissionId = newId();
    if (answer.problem) complain(button, answer);
    else if (!answer.question && !(await arrive(answer.location, fields.has("leaves")))) return;
  } catch {
    complain(button, { problem: "The broker did not answer, so this may or may not have been done." });
  }
  resume();
}

function resume() {
  acting = false;
  pending = null;
  connect();
}
addEventListener("pageshow", (event) => event.persisted && resume());

// Shows what follows an action. True if that is on this page.
async function arrive(path, leaves) {
  const here = location.pathname + location.search;
  if (leaves) {
    const cameFrom = window.navigation?.canGoBack && document.referrer && document.referrer !== location.href;
    if (cameFrom) history.back();
    else location.replace(path);
    return false;
  }
  if (path && path !== here) return location.assign(path);
  const response = path && await fetch(here);
  if (!response?.ok) return location.reload(); // The session has ended, or the page is gone.
  morph(one("#main"), parse(await response.text()).querySelector("#main"));
  resetForms("#page form[method=post]");
  rememberTicks();
  return true;
}

function complain(control, { problem, field }) {
  one("#problem")?.remove();
  const notice = Object.assign(document.createElement("p"), { id: "problem", className: "notice bad", textContent: problem });
  notice.setAttribute("role", "alert");
  notice.dataset.keep = "";
  const form = control.closest("form"), heading = control.closest(".heading");
  if (heading) heading.after(notice);
  else (control.closest("td > *") ?? form).before(notice);
  const input = field && form.querySelector(`[name="${CSS.escape(field.split(".").at(-1))}"]:not([type=hidden])`);
  if (input) pointAt(input, field, notice);
  notice.scrollIntoView({ block: "nearest" });
}

// The broker names a field as its API does, and the operator knows it by its label.
function pointAt(input, field, notice) {
  const label = input.closest("label")?.firstChild.textContent.trim(), problem = notice.textContent;
  if (label && problem.toLowerCase().startsWith(`${field} `)) {
    notice.textContent = `“${label}”${problem.slice(field.length)}`;
  }
  input.closest("details")?.setAttribute("open", "");
  input.focus();
}

// A mistake in the address comes with the page.
addEventListener("DOMContentLoaded", () => {
  const drawn = one("#problem"), form = one("#search");
  if (drawn && form) complain(form, { problem: drawn.textContent.replace(/^./, (first) => first.toUpperCase()), field: drawn.dataset.field });
});
