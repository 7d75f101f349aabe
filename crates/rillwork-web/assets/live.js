// Keeps a page up to date by fetching it again, and says when it is not. Everything works without this script.

/** @type {typeof import("./morph.js")} The query has the version of the assets. */
const { morph } = await import(`./morph.js${new URL(import.meta.url).search}`);

const INTERVAL_MS = 2000;
const DEADLINE_MS = 30000;
const TICK_MS = 250;

const toggle = document.getElementById("live");
const stale = document.getElementById("stale");
const main = document.querySelector("main");

/** When the numbers that are shown came. Unlike `performance.now`, this clock runs while the machine sleeps. */
let shownAt = Date.now();
/** @type {number | null} Since when an answer has been awaited. */
let askedAt = null;
/** Why the last update failed, if it did. */
let failure = "";
/** Why the last update was not shown, if it was not. */
let heldBecause = "";
let isPaused = false;
let isPressing = false;
/** When a change was sent. An update would give its form a new token, and a second press would then count. */
let sentAt = 0;

/**
 * A change now could lose what is being selected or typed, or put another job's button under the pointer.
 * @returns {string} Empty if there is no reason to wait.
 */
function reasonToHold() {
  if (Date.now() - sentAt < DEADLINE_MS) return "your change is being made";
  if (document.getSelection()?.isCollapsed === false) return "text is selected";
  if (document.querySelector(".fields:focus-within")) return "you fill in a form";
  const isAiming = matchMedia("(hover: hover)").matches && document.querySelector(".actions:hover");
  return isAiming || isPressing ? "you point at a button" : "";
}

/** @returns {string} */
function age() {
  const seconds = Math.max(0, Math.floor((Date.now() - shownAt) / 1000));
  if (seconds < 120) return `${seconds}s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)}m` : `${Math.floor(seconds / 3600)}h`;
}

/** @returns {{ label: string, tone: string, warning: string }} */
function standing() {
  const isLate = askedAt !== null && Date.now() - askedAt >= INTERVAL_MS - TICK_MS;
  const trouble = failure || (isLate ? "the dashboard or its Redis is slow to answer" : "");
  if (isPaused) return { label: "Paused", tone: "plain", warning: "Updates are paused." };
  if (trouble) {
    const warning = `This page is out of date: ${trouble}. It keeps trying.`;
    return { label: "Out of date", tone: "bad", warning };
  }
  if (heldBecause) {
    const warning = `Updates are paused while ${heldBecause}.`;
    return { label: "Paused", tone: "plain", warning };
  }
  const isProblem = document.getElementById("problem") !== null;
  return { label: isProblem ? "Retrying" : "Live", tone: isProblem ? "bad" : "good", warning: "" };
}

/**
 * Leaves an equal text alone, or a screen reader would repeat it.
 * @param {Element | null | undefined} element
 * @param {string} text
 */
function say(element, text) {
  if (element && element.textContent !== text) element.textContent = text;
}

function showStanding() {
  if (!toggle || !stale) return;
  const { label, tone, warning } = standing();
  toggle.hidden = !main?.hasAttribute("data-live");
  toggle.className = tone;
  say(toggle, label);
  stale.hidden = toggle.hidden || warning === "";
  stale.className = `banner ${tone}`;
  say(stale.firstElementChild, warning);
  say(stale.lastElementChild, warning && ` What you see is ${age()} old.`);
}

/**
 * @param {HTMLElement} main
 * @returns {Promise<string>} Why it has failed, or nothing.
 */
async function refresh(main) {
  // `location.href` could hold a password, which `fetch` refuses.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { signal: AbortSignal.timeout(DEADLINE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // Anything else, such as a login page, must not be taken for the dashboard.
  const fresh = page.querySelector(".content > main");
  if (!fresh) return `another page answered, with status ${response.status}`;
  // During an outage, the last numbers with their age say more than none.
  if (response.status >= 500 && !main.querySelector("#problem")) {
    return fresh.querySelector("#problem .message")?.textContent ?? `status ${response.status}`;
  }
  heldBecause = reasonToHold();
  if (!isPaused && !heldBecause) {
    document.title = page.title;
    morph(main, fresh);
    shownAt = Date.now();
  }
  return "";
}

async function update() {
  if (!main?.hasAttribute("data-live") || isPaused || document.hidden || askedAt !== null) return;
  askedAt = Date.now();
  failure = await refresh(main).catch(() => "the dashboard does not answer");
  askedAt = null;
  showStanding();
}

async function keepFresh() {
  const ticker = setInterval(showStanding, TICK_MS);
  while (main?.hasAttribute("data-live")) {
    showStanding();
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    await update();
  }
  clearInterval(ticker);
  showStanding();
}

toggle?.addEventListener("click", () => {
  isPaused = !isPaused;
  showStanding();
  update();
});
document.addEventListener("visibilitychange", update);
document.addEventListener("submit", ({ target }) => {
  if (target instanceof HTMLFormElement && target.method === "post") sentAt = Date.now();
});
window.addEventListener("pageshow", () => (sentAt = 0));
// A finger does not hover.
document.addEventListener("pointerdown", ({ target }) => {
  isPressing = target instanceof Element && target.closest(".actions :is(a, button)") !== null;
});
for (const end of ["pointerup", "pointercancel", "pagehide"]) {
  window.addEventListener(end, () => (isPressing = false));
}
keepFresh();
