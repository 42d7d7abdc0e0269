// The job editor's steps: see jobs/pages/editor/step_list.py. `on` is from controls.js.
"use strict";

{
  const list = document.getElementById("edited-steps");
  const drawing = document.getElementById("steps-graph");
  const pressing = (what) => list.querySelector(`[data-press="${CSS.escape(what)}"]`);

  // Until then, opening and closing steps leaves no draft: see drafts.js.
  const markEdited = () => list.removeAttribute("data-unedited");
  for (const type of ["input", "change"]) list.addEventListener(type, ({ target }) => target.name && markEdited());

  // Meanwhile the list takes no input, as the reply would replace what was typed.
  async function press(what) {
    if (list.inert) return;
    if (!/^(open|close) /.test(what)) markEdited();
    const [before, focused] = [list.firstElementChild, document.activeElement];
    list.inert = true;
    const request = { source: list, target: list, swap: "innerHTML settle:0", values: { press: what } };
    await htmx.ajax("POST", list.dataset.url, request).catch(() => {});
    list.inert = false;
    const hasFailed = before.isConnected;
    document.getElementById("steps-failed").hidden = !hasFailed;
    if (hasFailed) focused.focus();
    else focusAfter(what, focused);
  }

  function focusAfter(what, pressed) {
    const [verb, key] = what.split(" ");
    const opened = list.querySelector(".open-step");
    opened?.scrollIntoView({ block: "nearest" });
    const same = [...list.querySelectorAll("header > :enabled")].find(
      (each) => each.ariaLabel === pressed.ariaLabel,
    );
    const name = document.getElementById("step-name");
    const targets = { move: same, add: name, start: name, close: pressing(`open ${key}`) };
    const target = targets[verb] ?? pressing("undo") ?? opened?.querySelector(".step-row");
    target?.focus();
    if (target === name) name.select();
  }

  // The list moves under the pointer, so the second half of a double click would press another.
  on("click", "#edited-steps [data-press]", (button, event) => event.detail > 1 || press(button.dataset.press));

  on("click", "#steps-graph a[href]", (link, event) => {
    event.preventDefault();
    press(`open ${link.getAttribute("href").replace("#step-", "")}`);
  });

  // A restored draft changes the choice too, and has its own steps.
  on("change", "[name=does][value=steps]", (_, event) => {
    if (event.isTrusted && !list.querySelector("li")) press("start");
  });

  on("change", "[data-moves]", (input) => {
    if (/^\d+$/.test(input.value.trim())) press(`move ${input.dataset.moves} ${input.value}`);
    else input.value = input.defaultValue;
  });

  // Enter in these must not save the job.
  on("keydown", "[data-moves], [data-finds-steps]", (input, event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    input.dispatchEvent(new Event("change", { bubbles: true }));
  });

  on("input", "[data-finds-steps]", (input) => {
    const wanted = input.value.trim().toLowerCase();
    for (const label of input.parentElement.querySelectorAll("label")) {
      label.hidden = !label.control.checked && !label.textContent.toLowerCase().includes(wanted);
    }
  });

  on("input", "#step-name", (input) => (list.querySelector(".open-step b").textContent = input.value));

  // Each drawing is new, and would start at its corner.
  drawing?.addEventListener("htmx:afterSwap", () => {
    // The list has the same steps for the keyboard.
    for (const link of drawing.querySelectorAll("a")) link.tabIndex = -1;
    const graph = drawing.querySelector(".graph");
    const box = graph?.querySelector("[aria-current]")?.getBoundingClientRect();
    if (!box) return;
    const { x, y, width, height } = graph.getBoundingClientRect();
    graph.scrollBy(box.x - x - (width - box.width) / 2, box.y - y - (height - box.height) / 2);
  });
}
