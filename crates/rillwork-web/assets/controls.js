// Conveniences for the controls. Everything works without this script.

const PLACE = "rillwork-place";

// The second click of a pair can land on the next page, where another job's button has taken the place.
document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element && event.target.closest(".actions :is(a, button)"))) return;
  if (event.detail > 1) event.preventDefault();
  else if (document.querySelector("main[data-live], .causes")) notePlace();
});

/** @returns {string} The same for two addresses whose parameters differ only in order. */
function thisPage() {
  const query = new URLSearchParams(location.search);
  query.sort();
  return `${location.pathname}?${query}`;
}

function notePlace() {
  try {
    sessionStorage.setItem(PLACE, JSON.stringify({ page: thisPage(), top: scrollY }));
  } catch {
    // Storage is turned off, so the next page starts at its top.
  }
}

function returnToPlace() {
  try {
    const { page, top } = JSON.parse(sessionStorage.getItem(PLACE) ?? "{}");
    if (page === thisPage()) scrollTo({ top });
  } catch {
    // Likewise.
  }
}

// A reload should not announce a change again.
const address = new URL(location.href);
if (address.searchParams.has("did")) {
  for (const name of ["did", "count", "skipped"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
  returnToPlace();
}

// A choice by the pointer is final. The keyboard passes over other choices on its way, so it needs the button.
for (const picker of document.querySelectorAll("form.picker")) {
  if (!(picker instanceof HTMLFormElement)) continue;
  let isByPointer = false;
  picker.addEventListener("pointerdown", () => (isByPointer = true));
  picker.addEventListener("keydown", () => (isByPointer = false));
  picker.addEventListener("change", () => isByPointer && picker.requestSubmit());
  // After Back, the browser would show the choice that led away.
  window.addEventListener("pageshow", () => picker.reset());
}
