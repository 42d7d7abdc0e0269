// Asks before a form is sent. `on` is from controls.js.
"use strict";

// A yes sends the form as it was when the question was put, whatever a refresh has changed since.
function ask({ confirm, consequence, plural }, button) {
  const dialog = document.getElementById("confirm");
  const { form } = button;
  const pressed = Object.assign(button.cloneNode(), { hidden: true });
  const ticked = [...form.elements].filter((each) => each.checked && each.dataset.name);
  const names = ticked.map((each) => each.dataset.name);
  const these = names.length === 1 ? names[0] : `these ${names.length} ${plural}`;
  dialog.querySelector("#question").textContent = plural ? confirm.split("{}").join(these) : confirm;
  dialog.querySelector("#consequence").textContent = consequence ?? "";
  const list = dialog.querySelector("#chosen");
  const item = (textContent) => Object.assign(document.createElement("li"), { textContent });
  list.replaceChildren(...names.map(item));
  list.hidden = names.length < 2;
  dialog.querySelector("[value=yes]").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue !== "yes") return;
    form.append(pressed);
    form.requestSubmit(pressed);
    pressed.remove();
  };
  dialog.showModal();
}

// A submit button with data-confirm asks that question, and shows its data-consequence. With
// data-plural, {} in the question stands for the ticked rows, each of which has a data-name.
on("click", "button[data-confirm]", (button, event) => {
  event.preventDefault();
  ask(button.dataset, button);
});

// The server has a question about the form that was just sent: see Context.confirming.
const asked = document.getElementById("asked");
if (asked) {
  const button =
    asked.querySelector("button") ?? document.querySelector("main form[method=post] button.primary");
  const yes = Object.assign(button.cloneNode(true), { hidden: true, name: "confirmed" });
  yes.value = asked.dataset.fingerprint;
  button.after(yes);
  ask(asked.dataset, yes);
  yes.remove();
}
