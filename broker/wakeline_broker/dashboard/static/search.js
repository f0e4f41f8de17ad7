// The list of jobs: tabs that keep what was typed, and searches that go on by themselves.
"use strict";

addEventListener("click", (event) => {
  const tab = event.target.closest("a[data-state]");
  if (!tab) return;
  const fields = new FormData(document.querySelector("#search"));
  fields.set("state", tab.dataset.state);
  tab.search = new URLSearchParams([...fields].filter(([, value]) => value));
  if (event.ctrlKey || event.metaKey || event.shiftKey || !searchWasEdited()) return;
  event.preventDefault();
  search(document.querySelector("#search"), tab.href);
});

// One request reads only so many jobs. Follow the empty pages, and go to the first that is not.
addEventListener("pageshow", async () => {
  const onward = (page) => page.querySelector("a[data-searches-on]");
  const leaving = new AbortController();
  for (const type of ["input", "submit", "pagehide"]) addEventListener(type, () => leaving.abort());
  let link = onward(document);
  try {
    while (link) {
      const response = await fetch(link.href, { signal: leaving.signal });
      const next = onward(new DOMParser().parseFromString(await response.text(), "text/html"));
      if (!next) location.replace(link.href);
      link = next;
    }
  } catch {
    // It was interrupted, and the link still goes on.
  }
});
