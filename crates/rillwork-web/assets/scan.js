// Goes on with a search that has not filled its page, a request at a time, until the visitor stops it.

const FULL_PAGE = 50;

/** @param {Element} found The card with the results. */
async function scan(found) {
  const stopped = new AbortController();
  // One button serves throughout, so that a click on it is never lost to an update.
  const stop = found.querySelector("#stop");
  const rows = found.querySelector("tbody");
  const footer = found.querySelector("#onward");
  if (!(stop instanceof HTMLElement && rows && footer)) return;
  stop.addEventListener("click", () => stopped.abort());
  stop.hidden = false;
  try {
    while (footer.hasAttribute("data-scanning") && rows.children.length < FULL_PAGE) {
      const next = footer.querySelector("a[rel=next]");
      if (!(next instanceof HTMLAnchorElement)) break;
      const answer = await fetch(next.href, { signal: stopped.signal });
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      const onward = page.querySelector("#onward");
      // The link stays, and leads to the page that says what is wrong.
      if (!onward) break;
      rows.append(...page.querySelectorAll("#found tbody tr"));
      footer.before(...page.querySelectorAll("#found > .note"));
      onward.querySelector("#stop")?.remove();
      for (const old of [...footer.children].filter((child) => child !== stop)) old.remove();
      stop.before(...onward.children);
      footer.toggleAttribute("data-scanning", onward.hasAttribute("data-scanning"));
    }
  } catch {
    // It was stopped, or the server has gone. The link goes on from where it has got to.
  }
  stop.remove();
}

const found = document.querySelector("#found");
if (found) void scan(found);
