// Keeps the browser's own habits from sending something that the person did not see.
"use strict";

// On Back, a browser fills in fields and ticks boxes by their position, over a page that may have
// changed. drafts.js restores forms properly.
for (const form of document.querySelectorAll("form[method=post]")) {
  form.setAttribute("autocomplete", "off");
}

// A page from the back-forward cache is out of date, and the server takes its presses for repeats.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// This makes a reload, or Back to this page, a GET in place of the same POST again.
if ("posted" in document.currentScript.dataset) history.replaceState(null, "", location.href);

// The second half of a double click may land on the next page's button, or on a question's.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest?.("button, input")?.type === "submit") {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);
