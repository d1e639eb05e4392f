// Fetches the page again and changes only what differs, so that focus, scrolling and a half-typed search stay.
const PAUSE_MS = 3000;
const LONGEST_PAUSE_MS = 30000;
const PATIENCE_MS = 4000;
const TIMEOUT_MS = 20000;
const freshness = document.getElementById("freshness");
let shownAt = new Date();
let lastCostMs = 0;
let trouble = "";
let timer = setTimeout(refresh, PAUSE_MS);

function isSelecting() {
  return !getSelection().isCollapsed;
}

function tell() {
  const since = shownAt.toLocaleTimeString();
  const paused = isSelecting() ? `Paused at ${since}, while text is selected.` : "";
  const text = trouble ? `Not updated since ${since}. ${trouble}` : paused;
  freshness.className = trouble ? "bad" : "";
  if (freshness.textContent !== text) freshness.textContent = text;
}

// A row or a link is never reused for another, so what has the focus keeps its meaning.
function keyOf(node) {
  const own = ["id", "data-key", "href", "value"].map((name) => node.getAttribute?.(name));
  return node.nodeName === "INPUT" ? node.name : `${node.nodeName} ${own.find(Boolean) ?? ""}`;
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const spare = new Map();
  for (const child of shown.childNodes) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const left of spare.values()) left.forEach((child) => child.remove());
  // The child that has the focus stays where it is, and the others move around it.
  const anchor = children.find((child) => child.contains(document.activeElement));
  let next = shown.firstChild;
  for (const child of children) {
    if (child === next || child === anchor) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

// Returns why the page could not be brought up to date, or nothing.
async function load() {
  let response, page;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return "The dashboard cannot be reached.";
  }
  if (page.getElementById("login")) return "Your login has ended. Reload the page to log in again.";
  if (response.status >= 429 || !page.getElementById("live")) {
    return page.getElementById("problem")?.textContent ?? `The dashboard answers with the status ${response.status}.`;
  }
  if (!isSelecting()) {
    update(document.querySelector("main"), page.querySelector("main"));
    document.title = page.title;
    shownAt = new Date();
  }
  return "";
}

async function refresh() {
  timer = null;
  let costMs = 0;
  if (!document.hidden && !isSelecting()) {
    const began = performance.now();
    const impatience = setTimeout(() => {
      trouble ||= "The dashboard or its database is slow to answer.";
      tell();
    }, PATIENCE_MS);
    trouble = await load();
    clearTimeout(impatience);
    costMs = trouble ? 0 : performance.now() - began;
  }
  // A page that is slow twice in a row is costly. One slow answer may have sat out a stall.
  const pauseMs = Math.max(PAUSE_MS, 10 * Math.min(costMs, lastCostMs));
  timer = setTimeout(refresh, Math.min(pauseMs, LONGEST_PAUSE_MS));
  lastCostMs = costMs;
  tell();
}

document.addEventListener("selectionchange", tell);
document.addEventListener("visibilitychange", () => {
  if (timer !== null && !document.hidden) {
    clearTimeout(timer);
    refresh();
  }
});
