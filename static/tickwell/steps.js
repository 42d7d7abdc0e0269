// Chooses a step, or a page of its items, without loading the page, so that nothing scrolls away.
// `on` is from controls.js, and `live` from live.js.
"use strict";

function setQuery(query) {
  history.replaceState(null, "", query);
  const address = location.pathname + location.search;
  document.querySelector("#act [name=next]").value = address;
  live.setAttribute("hx-get", address);
  htmx.process(live);
  htmx.trigger(live, "refresh");
}

// A reply about what was chosen before is ignored. Aborting its request would log an error.
document.addEventListener("htmx:beforeSwap", (event) => {
  const { elt, path } = event.detail.requestConfig;
  if (elt === live && path !== live.getAttribute("hx-get")) event.preventDefault();
});

// data-in-place names the class of the card that its links change, which is then brought into view.
let changed;
on("click", "[data-in-place] a[href^='?']", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  changed = link.closest("[data-in-place]").dataset.inPlace;
  setQuery(link.getAttribute("href"));
});
document.addEventListener("htmx:afterSwap", () => {
  const header = changed && document.querySelector(`.card.${changed} > header`);
  const top = header?.getBoundingClientRect().top;
  if (top < 0 || top > innerHeight - 160) header.scrollIntoView();
  changed = undefined;
});

// Until a step is chosen, the page follows the workflow. Using the one that is shown chooses it.
for (const use of ["pointerdown", "wheel", "focusin"]) {
  on(use, "[data-query]", (card) => location.search || setQuery(card.dataset.query));
}

// Steps that overflow their card start with the chosen one, or one that fails, in the middle.
for (const steps of document.querySelectorAll(".graph, .step-times, .step-grid")) {
  const chosen = steps.querySelector("[aria-current], .count") ?? steps.querySelector(".box");
  if (!chosen) continue;
  const [box, view] = [chosen, steps].map((each) => each.getBoundingClientRect());
  steps.scrollBy(box.x - view.x + (box.width - view.width) / 2, box.y - view.y + (box.height - view.height) / 2);
}
