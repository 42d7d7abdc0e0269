// Fetches #live again every few seconds, patches in what changed, and shows an error if that fails.
"use strict";

const IDLE_AFTER_MS = 10 * 60_000;
const IDLE_MS = 10_000;
const HIDDEN_MS = 30_000; // The tab's title still shows failures.
const AIMING_MS = 30_000; // A mouse that has rested for longer no longer holds a list still.

// A part of the page is not updated while it is open, scrolled up, selected or focused.
function isInUse(element) {
  if (element.matches("[data-keep], details[open]")) return true;
  if (!element.matches(".card, .head, .notice")) return false;
  const selection = getSelection();
  const isHeld =
    element.querySelector(".terminal")?.scrollTop < -1 || // It is 0 at the output's end.
    (!selection.isCollapsed && selection.containsNode(element, true)) ||
    !!element.querySelector("tbody :checked, tbody :focus-visible, .rows :focus-visible");
  element.toggleAttribute("data-held", isHeld);
  return isHeld;
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
  } else if (!isInUse(old)) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    (old === pointedRow()?.parentElement ? patchInPlace : patchChildren)(old, fresh);
  }
}

// The rows under the mouse are brought up to date, and none comes, goes or changes its place.
function patchInPlace(list, freshList) {
  const ids = (parent) => [...parent.children].map((row) => row.id).join();
  const hasIds = [...list.children].every((row) => row.id);
  const isHeld = hasIds ? ids(list) !== ids(freshList) : !list.isEqualNode(freshList);
  list.closest(".card")?.toggleAttribute("data-held", isHeld);
  const freshRows = new Map([...freshList.children].map((row) => [row.id, row]));
  for (const row of list.children) {
    if (row.id && freshRows.has(row.id)) patch(row, freshRows.get(row.id));
  }
}

let pointedAt = -Infinity;
addEventListener("pointermove", () => (pointedAt = Date.now()));
function pointedRow() {
  const isAiming = Date.now() - pointedAt < AIMING_MS && matchMedia("(hover: hover)").matches;
  return isAiming ? document.querySelector("#live :is(tbody > tr, .rows > li):hover") : null;
}

// Nothing is moved, because moving an element takes its focus and its scroll position away.
function patchChildren(parent, freshParent) {
  let next = parent.firstChild;
  const dropUntil = (end) => {
    while (next !== end) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
  };
  const wanted = new Set([...freshParent.children].map((child) => child.id));
  for (const fresh of [...freshParent.childNodes]) {
    while (next?.id && !wanted.has(next.id)) dropUntil(next.nextSibling);
    let match = next;
    while (fresh.id && match && match.id !== fresh.id) match = match.nextSibling;
    if (match?.nodeName === fresh.nodeName && match.id === fresh.id) {
      dropUntil(match);
      patch(match, fresh);
      next = match.nextSibling;
    } else {
      parent.insertBefore(fresh, next);
    }
  }
  dropUntil(null);
}

htmx.defineExtension("patch", {
  isInlineSwap: () => false,
  handleSwap(style, target, fragment) {
    if (style !== "patch") return false;
    fragment.querySelector(":scope > title")?.remove();
    const row = pointedRow();
    const top = row?.getBoundingClientRect().top;
    patchChildren(target, fragment);
    // A notice may have come or gone above it.
    if (row?.isConnected) scrollBy(0, row.getBoundingClientRect().top - top);
    return true;
  },
});

function showRefreshError(kind) {
  document.body.classList.toggle("stale", !!kind);
  for (const notice of document.querySelectorAll("[data-refresh-error]")) {
    notice.hidden = notice.dataset.refreshError !== kind;
  }
}

// An expired session gets a notice and no redirect, which would lose what has been typed.
document.addEventListener("htmx:beforeOnLoad", (event) => {
  const { xhr } = event.detail;
  const hasExpired = !!xhr.getResponseHeader("HX-Redirect");
  if (hasExpired) event.preventDefault();
  const fault = xhr.status === 503 ? "database" : xhr.status > 500 ? "server" : "error";
  const heading = document.querySelector("[data-refresh-error=database] b");
  if (heading) heading.textContent = xhr.getResponseHeader("Tickwell-Fault") ?? heading.dataset.usual;
  showRefreshError(hasExpired ? "sign-in" : xhr.status >= 400 ? fault : null);
});
for (const failure of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(failure, () => showRefreshError("server"));
}

const live = document.getElementById("live");
if (live) {
  let usedAt = Date.now();
  let timer;
  const refresh = () => {
    htmx.trigger(live, "refresh");
    wait();
  };
  const wait = () => {
    const usual = Date.now() - usedAt > IDLE_AFTER_MS ? IDLE_MS : live.dataset.seconds * 1000;
    clearTimeout(timer);
    timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : usual);
  };
  for (const use of ["pointermove", "keydown"]) addEventListener(use, () => (usedAt = Date.now()));
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  wait();
}
