// The dashboard in headless Chromium, over the demo's workload. `cargo xtask browser` runs this.

import assert from "node:assert/strict";

import { follow, open, tour, visit } from "./support.js";

for (const width of [320, 920, 1200]) {
  const screen = { viewport: { width, height: 800 }, isMobile: width < 1000, hasTouch: true };
  visit(`no page scrolls sideways or is cut off at ${width} pixels`, screen, (page) =>
    tour(page, async () => {
      const wide = await page.evaluate(
        (most) =>
          [...document.querySelectorAll("html, aside, .card, .tile")]
            .filter((box) => box.scrollWidth > Math.min(most, box.clientWidth + 1))
            .map((box) => `${box.localName}.${box.className}`),
        width,
      );
      assert.deepEqual(wide, [], page.url());
    }),
  );
}

visit("the colours follow the system's scheme", {}, async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.match(await background(), /^rgb\(2\d\d, 2\d\d, 2\d\d\)$/);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.match(await background(), /^rgb\(\d\d, \d\d, \d\d\)$/);
});

visit("markup in payloads and errors stays text, also after an update", {}, async (page) => {
  const texts = ["<img src=x onerror=alert(1)>", "</pre><script>alert(2)</script>", "<b>BUY</b>"];
  for (const text of texts) {
    await page.goto("dead?queue=comments");
    const row = page.locator("tbody tr", { hasText: text });
    assert.equal(await row.getByText(text).count(), 2);
    await open(row.locator("a.job"));
    // An update puts back what is taken away.
    await page.locator(".columns").evaluate((columns) => columns.remove());
    assert.equal(JSON.parse(await page.locator("pre").innerText()).text, text);
    assert.equal(await page.locator(".message").innerText(), `markup is not allowed: ${text}`);
    assert.equal(await page.locator("main :is(img, script), :is(pre, .message) b").count(), 0);
  }
});

visit("all text has enough contrast, in both schemes", {}, (page) =>
  tour(page, async () => {
    for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
      await page.emulateMedia({ colorScheme });
      assert.deepEqual(await page.evaluate(faintTexts), [], `${colorScheme} ${page.url()}`);
    }
  }),
);

/** @returns {string[]} The elements whose text has a contrast below 4.5, as WCAG measures it. */
function faintTexts() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  if (!canvas) return ["there is no canvas"];
  /** @param {string[]} colours Painted over each other. */
  const luminance = (colours) => {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red = 0, green = 0, blue = 0] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((value) => value / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  /** @type {(element: Element | null) => string[]} */
  const behind = (element) =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const faint = [...document.querySelectorAll("body *:not(svg *, option)")]
    .filter((element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim()))
    .filter((element) => {
      const back = luminance(behind(element));
      const ratio = luminance([getComputedStyle(element).color]) / back;
      return Math.max(ratio, 1 / ratio) < 4.5;
    });
  return [...new Set(faint.map((element) => `${element.localName}.${element.className}`))];
}

const phone = { viewport: { width: 360, height: 800 }, isMobile: true, hasTouch: true };
visit("a phone can sort the queues, and shows exact times", phone, async (page) => {
  await open(page.locator("thead").getByRole("link", { name: "Delayed" }));
  assert.match(await page.locator("tbody .name").first().innerText(), /emails/);
  await page.goto("delayed");
  const time = page.locator("time").first();
  const shown = await time.evaluate((element) => getComputedStyle(element, "::after").content);
  assert.match(shown, /\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC/);
});

visit("the keyboard can pass over queues in the picker, which is right after Back", {}, async (page) => {
  await follow(page, "Delayed");
  const picker = page.getByLabel("Queue and group");
  await picker.focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  // A page that had been left would never be updated.
  await page.waitForResponse((response) => response.request().resourceType() === "fetch");
  assert.match(page.url(), /delayed$/);
  assert.equal(await picker.inputValue(), "emails@mailers");

  await open(page.getByRole("button", { name: "Show", exact: true }));
  assert.match(page.url(), /queue=emails/);
  await page.goBack();
  assert.equal(await picker.inputValue(), "");
});

visit("a double click runs one delayed job, and the list keeps its place", {}, async (page) => {
  await page.goto("delayed?queue=emails&list=later");
  await follow(page, "Next page");
  const [address, jobs] = [page.url(), page.locator("tbody .id")];
  const before = await jobs.allInnerTexts();
  const button = page.getByRole("button", { name: "Run now" }).nth(40);
  await button.scrollIntoViewIfNeeded();
  const top = await page.evaluate(() => scrollY);
  await open(button);
  await page.getByText("The job is due now.").waitFor();
  assert.equal(page.url(), address);
  assert(top > 0 && (await page.evaluate(() => scrollY)) === top);

  // The second click of a pair, which has come late enough to land on the next page.
  await button.hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.waitForResponse((response) => response.request().resourceType() === "fetch");
  await page.reload();
  assert.deepEqual((await jobs.allInnerTexts()).slice(0, 49), before.filter((_, at) => at !== 40));
});

visit("a group is resumed, limited and paused for a time from its page", {}, async (page) => {
  await follow(page, "search-index");
  await open(page.getByRole("button", { name: "Resume" }));
  await follow(page, "Change");
  await page.getByRole("group", { name: "The whole group" }).getByLabel("Jobs at once").fill("3");
  await open(page.getByRole("button", { name: "Save" }));
  await page.getByText("They override what the workers declare.").waitFor();
  await page.getByLabel("For how long to pause").selectOption("for a day");
  await open(page.getByRole("button", { name: "Pause", exact: true }));
  await page.getByText(/The pause ends in (1d|23h)/).waitFor();
});

visit("letters are replayed and purged by clicking", {}, async (page) => {
  await follow(page, "Dead");
  await page.getByLabel("Queue and group").dispatchEvent("pointerdown");
  await page.getByLabel("Queue and group").selectOption("invoices@shop");
  await page.waitForURL(/queue=invoices/);
  const rows = page.locator("tbody tr");
  assert.equal(await rows.count(), 12);

  await open(rows.getByRole("button", { name: "Replay" }));
  await page.getByText("Replayed 1 dead letter.").waitFor();
  await open(rows.getByRole("link", { name: "Purge" }));
  await follow(page, "Cancel");
  assert.equal(await rows.count(), 11);

  await follow(page, "Purge");
  await open(page.getByRole("button", { name: "Purge 11 dead letters" }));
  await page.getByText("Purged 11 dead letters.").waitFor();
  await page.getByText("No dead letters").waitFor();
  await page.goto("queue?queue=invoices");
  await page.locator(".chart b").first().getByText("1", { exact: true }).waitFor();
});

visit("a workflow is signalled from its page, and its tree grows in place", {}, async (page) => {
  await page.goto("suspended?queue=fulfilments");
  await open(page.locator("a.job"));
  assert.equal(await page.getByLabel("Name", { exact: true }).inputValue(), "paid");
  await page.getByLabel("Value, as JSON").fill('{"cents": 1250}');
  await open(page.getByRole("button", { name: "Send" }));
  await page.getByText("Sent the signal.").waitFor();
  await page.locator(".tree li.good", { hasText: "call ship" }).waitFor();

  const sleeps = page.locator(".tree li", { hasText: "sleep collection" });
  assert.equal(await sleeps.count(), 3);
  const step = await page.locator(".tree li", { hasText: "reserve" }).locator("rect").boundingBox();
  const sleep = await sleeps.first().locator("rect").boundingBox();
  assert(step && sleep && step.x + step.width <= sleep.x);
});

visit("a tenant is given a weight and paused from its page", {}, async (page) => {
  await follow(page, "Tenants");
  await follow(page, "mega-mart");
  await page.getByLabel("Weight").fill("7");
  await open(page.getByRole("button", { name: "Save" }));
  await page.getByText("7 (its own)").waitFor();
  await page.getByText("2 per 1s (its own)").waitFor();
  await open(page.getByRole("button", { name: "Pause", exact: true }));
  await page.getByRole("button", { name: "Resume" }).waitFor();
});

visit("the pages work without the script", { javaScriptEnabled: false }, async (page) => {
  await follow(page, "Delayed");
  await page.getByLabel("Queue and group").selectOption("emails@mailers");
  await open(page.getByRole("button", { name: "Show" }));
  await follow(page, "Next page");
  assert.equal(await page.locator("a.job").count(), 50);
});
