// Keeps what is typed in any form that posts, until it is saved, discarded or the tab is closed.
//
// A draft is all of a form's fields, the hidden ones too, so that a restored edit is still checked
// against what it was opened with. It has no password, file or field marked data-secret. A header
// or a URL may hold a credential as well, so it is encrypted, with a key that only this user's
// pages carry.
"use strict";

{
  const { key: hexKey, posted } = document.currentScript.dataset;
  const isReply = posted !== undefined; // Its forms show what was sent, which is not saved.
  const PREFIX = "tickwell-draft ";
  const SENT = `${PREFIX}sent`; // The name of the draft whose form was sent last.
  const CANCELLED = `${PREFIX}cancelled`; // That of one that only Back brings again.
  const SECRET = "[type=password], [type=file], [data-secret]";
  const NOT_KEPT = `${SECRET}, button, [type=submit], [name=csrfmiddlewaretoken], :disabled`;
  const TYPED = "textarea, input:not([type=hidden], [type=checkbox], [type=radio])";

  const toText = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const toBytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const key = crypto.subtle?.importKey(
    "raw",
    Uint8Array.from(hexKey.match(/../g), (pair) => parseInt(pair, 16)),
    "AES-GCM",
    false,
    ["encrypt", "decrypt"],
  );

  async function seal(draft) {
    const iv = crypto.getRandomValues(new Uint8Array(12));
    const plain = new TextEncoder().encode(JSON.stringify(draft));
    const sealed = await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await key, plain);
    return `${toText(iv)} ${toText(new Uint8Array(sealed))}`;
  }

  // Null if it is another user's.
  async function unseal(text) {
    const [iv, sealed] = text.split(" ").map(toBytes);
    const opening = crypto.subtle.decrypt({ name: "AES-GCM", iv }, await key, sealed);
    return opening.then((plain) => JSON.parse(new TextDecoder().decode(plain))).catch(() => null);
  }

  const fieldsOf = (form) => [...form.elements].filter((f) => f.name && !f.matches(NOT_KEPT));
  const isBox = (field) => field.matches("[type=checkbox], [type=radio]");
  const valuesIn = (fields) =>
    fields.filter((field) => !isBox(field) || field.checked).map((field) => [field.name, field.value]);
  const valuesOf = (form) => valuesIn(fieldsOf(form));
  // What is marked data-unedited changes as one looks around, which alone makes no draft.
  const editsOf = (form) => JSON.stringify(valuesIn(fieldsOf(form).filter((f) => !f.closest("[data-unedited]"))));
  // A part marked data-rows has fields that come and go, so a draft has its markup too.
  const rowsOf = (form) => [...form.querySelectorAll("[data-rows]")];

  function fill(form, { values, rows }) {
    rowsOf(form).forEach((part, n) => {
      part.innerHTML = rows[n] ?? part.innerHTML;
      part.removeAttribute("data-unedited");
    });
    const byName = Map.groupBy(values, ([name]) => name);
    const changed = fieldsOf(form).filter((field) => {
      const kept = byName.get(field.name) ?? [];
      const [property, wanted] = isBox(field)
        ? ["checked", kept.some(([, value]) => value === field.value)]
        : ["value", kept.shift()?.[1] ?? field.value];
      const differs = field[property] !== wanted;
      field[property] = wanted;
      return differs;
    });
    rowsOf(form).forEach((part) => htmx.process(part));
    for (const field of changed) {
      field.closest("details")?.setAttribute("open", "");
      for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
    }
  }

  function announce(form, discard) {
    const notice = document.getElementById("draft-notice").content.cloneNode(true);
    notice.querySelector("[data-if-omitted]").hidden = !form.querySelector(SECRET);
    notice.querySelector("button").onclick = discard;
    form.prepend(notice);
  }

  async function keep(form, name) {
    const untouched = isReply && !wasSaved ? null : editsOf(form);
    const isTouched = () => editsOf(form) !== untouched;
    let isLeaving = false;
    form.addEventListener("submit", () => (isLeaving = true));
    // Browsers encrypt only on HTTPS and localhost. Without a draft, leaving asks first.
    let hasDraft = !!key;
    addEventListener("beforeunload", (event) => {
      if (!hasDraft && !isLeaving && isTouched()) event.preventDefault();
    });
    if (!key) return;

    let writing = Promise.resolve();
    const store = async () => {
      sessionStorage.removeItem(CANCELLED);
      if (!isTouched()) return sessionStorage.removeItem(name);
      const rows = rowsOf(form).map((part) => part.innerHTML);
      const sealed = await seal({ values: valuesOf(form), rows });
      hasDraft = false;
      sessionStorage.removeItem(name); // So that no older one is left if the storage is full.
      sessionStorage.setItem(name, sealed);
      hasDraft = true;
    };
    let last = untouched && JSON.stringify(valuesOf(form));
    const save = () => {
      const values = JSON.stringify(valuesOf(form));
      if (values !== last) writing = writing.then(store).catch(() => {}); // The storage is full.
      last = values;
    };

    const cameBack = performance.getEntriesByType("navigation")[0].type !== "navigate";
    const isWanted = !isReply && (cameBack || sessionStorage.getItem(CANCELLED) !== name);
    const stored = sessionStorage.getItem(name);
    const draft = stored && isWanted && (await unseal(stored));
    if (draft) {
      fill(form, draft);
      announce(form, async () => {
        await writing;
        sessionStorage.removeItem(name);
        location.reload();
      });
    } else {
      sessionStorage.removeItem(name);
    }
    save();
    for (const type of ["input", "change"]) form.addEventListener(type, save);
    const rowWatcher = new MutationObserver(save);
    rowsOf(form).forEach((part) => rowWatcher.observe(part, { childList: true }));
    form.addEventListener("click", (event) => {
      if (event.target.closest("a.button")) sessionStorage.setItem(CANCELLED, name);
    });
  }

  const wasSaved = !!document.querySelector(
    isReply ? ".notice.success" : ":is(.toasts, .messagelist) .success",
  );
  if (wasSaved) sessionStorage.removeItem(sessionStorage.getItem(SENT));

  const forms = [...document.querySelectorAll("form[method=post]")];
  const nameOf = (form) => `${PREFIX}${location.pathname}${location.search} ${forms.indexOf(form)}`;
  document.addEventListener("submit", ({ target: form, submitter }) => {
    if (forms.includes(form)) sessionStorage.setItem(SENT, nameOf(form));
    const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    if (address?.endsWith("/logout/")) sessionStorage.clear();
  });
  document.addEventListener("DOMContentLoaded", () => {
    for (const form of forms) {
      if (fieldsOf(form).some((field) => field.matches(TYPED))) keep(form, nameOf(form));
    }
  });
}
