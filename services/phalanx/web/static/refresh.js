// Fetches the page again and swaps its live part, so that scrolling and a half-typed search stay as they are.
const PAUSE_MS = 3000;
const freshness = document.getElementById("freshness");
let shownAt = new Date();

function isInUse(live) {
  return !getSelection().isCollapsed || live.querySelector(":focus-visible") !== null;
}

async function refresh() {
  const live = document.getElementById("live");
  const began = performance.now();
  if (!document.hidden && !isInUse(live)) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
      if (response.status >= 500) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const scrolled = [...live.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
      live.replaceChildren(...page.getElementById("live").childNodes);
      live.querySelectorAll(".scroll").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
      shownAt = new Date();
      freshness.textContent = "";
    } catch {
      freshness.textContent = `Not updated since ${shownAt.toLocaleTimeString()}`;
    }
  }
  setTimeout(refresh, Math.max(PAUSE_MS, 10 * (performance.now() - began)));
}

setTimeout(refresh, PAUSE_MS);
