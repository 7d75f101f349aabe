// Keeps a page up to date by fetching it again. Everything else works without this script.

const INTERVAL_MS = 2000;
const DEADLINE_MS = 30000;

const toggle = document.getElementById("live");
const stale = document.getElementById("stale");
let isPaused = false;

/**
 * Makes `old` look like `fresh`. It keeps the nodes that it can, and with them focus and tooltips.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element) || old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, index) => {
    const counterpart = olds[index];
    if (counterpart) morph(counterpart, node);
    else old.append(node);
  });
  olds.slice(freshes.length).forEach((node) => node.remove());
}

/**
 * A change now could lose what is being selected or typed, or put another job's button under the pointer.
 * @returns {boolean}
 */
function isInUse() {
  const isAiming =
    matchMedia("(hover: hover)").matches && document.querySelector(".actions:hover") !== null;
  const isTyping = document.querySelector(".fields:focus-within") !== null;
  return isAiming || isTyping || document.getSelection()?.isCollapsed === false;
}

/** @param {string} problem Empty while all is well. */
function report(problem) {
  if (!stale) return;
  stale.hidden = problem === "";
  stale.textContent = problem && `This page is out of date: ${problem}. It keeps trying.`;
}

/** @param {HTMLElement} main */
async function refresh(main) {
  // `location.href` could hold a password, which `fetch` refuses.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { signal: AbortSignal.timeout(DEADLINE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // Anything else, such as a login page, must not be taken for the dashboard.
  const fresh = page.querySelector(".content > main");
  report(fresh ? "" : `another page answered, with status ${response.status}`);
  if (fresh && !isPaused && !isInUse()) {
    document.title = page.title;
    morph(main, fresh);
  }
}

/** @param {HTMLElement} main */
async function keepFresh(main) {
  while (main.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    if (isPaused || document.hidden) continue;
    await refresh(main).catch(() => report("the dashboard does not answer"));
  }
}

document.documentElement.classList.add("scripted");
document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.closest(".picker")) target.form?.submit();
});

// A reload should not announce a change again.
const address = new URL(location.href);
if (address.searchParams.has("did")) {
  for (const name of ["did", "count", "skipped"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

const main = document.querySelector("main");
if (toggle && main?.hasAttribute("data-live")) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    isPaused = toggle.classList.toggle("paused");
    toggle.textContent = isPaused ? "Paused" : "Live";
  });
  keepFresh(main).then(() => (toggle.hidden = true));
}
