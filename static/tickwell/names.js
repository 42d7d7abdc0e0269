// Completes names as they are typed, and warns of one that nothing has.
//
// A field asks for this with data-names="KIND", a kind in jobs/queries/names.py. If it holds several
// names, data-each is a regular expression that matches each. data-part says that part of a name
// will do, so there is nothing to warn of.
"use strict";

{
  const ADDRESS = document.currentScript.dataset.url;
  const PAUSE_MS = 120;
  const MOST_CHECKED = 10;

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const list = element("ul", { id: "names", className: "names", role: "listbox", tabIndex: -1 });
  list.ariaLabel = "Suggestions";
  const warnings = new WeakMap();
  let completing; // The field that has the list, or is waiting for it.
  let timer;

  // Each name in the field, with where it starts and ends.
  const namesIn = (field) =>
    [...field.value.matchAll(new RegExp(field.dataset.each ?? "^.*", "gm"))].map((match) => ({
      text: match[0].trim(),
      start: match.index + match[0].length - match[0].trimStart().length,
      end: match.index + match[0].length,
    }));
  const atCaret = (field) => namesIn(field).find(({ end }) => end >= field.selectionStart);

  // Null if the field has changed meanwhile, or on a failure: a form works without its hints.
  async function ask(field, query) {
    const { value } = field;
    const address = `${ADDRESS.replace("KIND", field.dataset.names)}?${new URLSearchParams(query)}`;
    const answer = await fetch(address).then((reply) => reply.json()).catch(() => null);
    return field.value === value ? answer : null;
  }

  // A warning moves what is below it. Between the press and the release, that would lose a click.
  let released = Promise.resolve();
  addEventListener("pointerdown", () => {
    released = new Promise((resolve) => {
      for (const end of ["pointerup", "pointercancel"]) {
        addEventListener(end, () => setTimeout(resolve), { once: true });
      }
    });
  });

  async function check(field, unfinished) {
    if ("part" in field.dataset) return;
    const names = namesIn(field).filter(({ text, start }) => text && start !== unfinished?.start);
    const query = names.slice(0, MOST_CHECKED).map(({ text }) => ["check", text]);
    const answer = query.length ? await ask(field, query) : { warnings: [] };
    if (!answer) return;
    await released;
    const text = answer.warnings.join("\n");
    if (warnings.get(field)?.textContent === text) return;
    warnings.get(field)?.remove();
    warnings.delete(field);
    // The server may have refused the name already, in its own words.
    if (!text || (field.ariaInvalid === "true" && field.value === field.defaultValue)) return;
    const warning = element("p", { className: "unknown-name", role: "status", textContent: text });
    warnings.set(field, warning);
    // Below a filter's field, it would push that field out of line with the others.
    if (field.form?.role === "search") field.form.append(warning);
    else field.after(warning);
  }

  function close() {
    clearTimeout(timer);
    list.remove();
    completing?.removeAttribute("aria-activedescendant");
    completing?.removeAttribute("aria-controls");
    if (completing?.role) completing.ariaExpanded = false;
    completing = null;
  }

  async function offer(field) {
    const name = atCaret(field);
    completing = field;
    const answer = name && (await ask(field, { q: name.text }));
    if (completing !== field || answer === null) return;
    const names = answer?.names ?? [];
    // What can still become a name gets no warning yet.
    check(field, names.length ? name : null);
    const isUseful = names.some((each) => each !== name.text);
    if (field.role) field.ariaExpanded = isUseful;
    if (!isUseful) return list.remove();
    const option = (textContent, index) =>
      element("li", { id: `name-${index}`, role: "option", textContent });
    // On a slow link, one of the earlier names may have been chosen while these were on their way.
    const chosen = list.isConnected && selected()?.textContent;
    list.replaceChildren(...names.map(option));
    select(list.children[names.indexOf(chosen)]);
    list.style.top = `${field.offsetTop + field.offsetHeight}px`;
    field.after(list);
    field.setAttribute("aria-controls", list.id);
  }

  function choose(option) {
    const field = completing;
    const name = atCaret(field);
    if (name) field.setRangeText(option.textContent, name.start, name.end, "end");
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
    close();
    check(field);
  }

  const selected = () => list.querySelector("[aria-selected=true]");

  function select(option) {
    for (const each of list.children) each.ariaSelected = each === option;
    if (option) completing.setAttribute("aria-activedescendant", option.id);
    else completing?.removeAttribute("aria-activedescendant");
  }

  function move(step) {
    const options = [...list.children];
    const now = options.indexOf(selected());
    const next = options.at((now < 0 && step < 0 ? -1 : now + step) % options.length);
    select(next);
    next.scrollIntoView({ block: "nearest" });
  }

  // Until the server answers, the list keeps only the names that have every word typed so far.
  function narrow(field) {
    const words = (atCaret(field)?.text ?? "").toLowerCase().split(/[\s/]+/);
    for (const option of [...list.children]) {
      if (!words.every((word) => option.textContent.toLowerCase().includes(word))) option.remove();
    }
    if (list.children.length) return;
    list.remove();
    if (field.role) field.ariaExpanded = false;
  }

  const onField = (type, handle) =>
    document.addEventListener(type, (event) => {
      if (event.target.matches?.("[data-names]")) handle(event.target, event);
    });

  onField("focusin", (field) => {
    field.ariaAutoComplete = "list";
    if (field.matches("input")) Object.assign(field, { role: "combobox", ariaExpanded: false });
  });
  onField("input", (field) => {
    if (field !== document.activeElement) return check(field);
    clearTimeout(timer);
    select(null);
    narrow(field);
    timer = setTimeout(offer, PAUSE_MS, field);
  });
  onField("click", (field) => field.value || offer(field));
  onField("focusout", (field) => {
    close();
    check(field);
  });
  onField("keydown", (field, event) => {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const chosen = list.isConnected && selected();
    if (step && list.isConnected) move(step);
    else if (step > 0 && field.matches("input")) offer(field);
    else if (event.key === "Escape" && list.isConnected) close();
    else if (["Enter", "Tab"].includes(event.key) && chosen) choose(chosen);
    else return;
    if (event.key !== "Tab") event.preventDefault();
  });
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The field keeps focus.
  list.addEventListener("click", ({ target }) => target.role === "option" && choose(target));

  const checkAll = (part) => part.querySelectorAll("[data-names]").forEach((field) => check(field));
  document.getElementById("edited-steps")?.addEventListener("htmx:afterSwap", ({ target }) => checkAll(target));
  checkAll(document);
}
