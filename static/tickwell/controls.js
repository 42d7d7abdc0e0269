// Behaviour that markup asks for with a data- attribute.
"use strict";

const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });

// On the reply to a POST, this sends the form again.
on("click", "[data-reload]", () => location.reload());

on("click", "[data-remove]", (button) => button.closest(button.dataset.remove).remove());

// A button with data-fills puts its value into the input that has that id.
on("click", "[data-fills]", (button) => {
  const input = document.getElementById(button.dataset.fills);
  input.value = button.value;
  input.dispatchEvent(new Event("input", { bubbles: true }));
});

// A select inside data-submits submits its form when it is changed with a pointer. With the
// keyboard, each step through the options is a change, and would load the page again.
let isPointing = false;
addEventListener("pointerdown", () => (isPointing = true));
addEventListener("keydown", () => (isPointing = false));
on("change", "[data-submits] select", (select) => isPointing && select.form.requestSubmit());

// A checkbox with data-selects ticks every row. The bar below the table counts the ticked rows.
on("change", ".card table [type=checkbox]", (box) => {
  const card = box.closest(".card");
  const boxes = [...card.querySelectorAll("tbody [type=checkbox]")];
  if ("selects" in box.dataset) boxes.forEach((each) => (each.checked = box.checked));
  const count = card.querySelector(".selection output");
  count.textContent = boxes.filter((each) => each.checked).length;
});

// Inside data-switch, what has data-kinds is shown only for those values of its radio buttons.
function showChosenKind(part) {
  const kind = part.querySelector("[type=radio]:checked").value;
  for (const each of part.querySelectorAll("[data-kinds]")) {
    if (each.closest("[data-switch]") !== part) continue;
    each.hidden = !each.dataset.kinds.split(" ").includes(kind);
  }
}
const showChosenKinds = () => document.querySelectorAll("[data-switch]").forEach(showChosenKind);
on("change", "[data-switch]", showChosenKind);
document.addEventListener("htmx:afterSwap", showChosenKinds);
showChosenKinds();
document.querySelector(".editor [aria-invalid=true]")?.focus();

// A trigger's times say which zone they are in.
on("input", ".trigger .key-timezone input", (input) => {
  for (const each of input.closest(".trigger").querySelectorAll("[data-zone]")) {
    each.textContent = input.value.trim() || "UTC";
  }
});

on("click", "#theme", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("tickwell-theme", (root.dataset.theme = theme === system ? "" : theme));
});

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    menu.open = menu.contains(event.target);
  }
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  const search = document.querySelector("[aria-keyshortcuts='/']");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  } else if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

// On a phone the navigation is one row that scrolls.
const here = document.querySelector(".sidebar [aria-current=page]");
if (here) here.parentElement.scrollLeft = here.offsetLeft - innerWidth / 2;
