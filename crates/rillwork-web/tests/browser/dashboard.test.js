// The dashboard in headless Chromium, over the demo's workload. `cargo xtask browser` runs this.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Locator, Page } from "playwright-core" */

const { DASHBOARD_URL: root, CHROMIUM: executablePath } = process.env;
assert(root && executablePath, "run these tests with `cargo xtask browser`");

const browser = await chromium.launch({
  executablePath,
  // Chromium refuses to start as root with its sandbox.
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/**
 * A test that starts at the mount point. It fails on a violation of the content security policy, an
 * error in the script, a dialog, and a request for anything outside the dashboard.
 * @param {string} name
 * @param {BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} run
 */
function visit(name, options, run) {
  test(name, { timeout: 120000 }, async (t) => {
    const context = await browser.newContext({ baseURL: `${root}/`, ...options });
    t.after(() => context.close());
    const page = await context.newPage();
    /** @type {string[]} */
    const problems = [];
    page.on("console", (message) => {
      if (/Content.Security.Policy/i.test(message.text())) problems.push(message.text());
    });
    page.on("pageerror", (error) => problems.push(String(error)));
    page.on("dialog", (dialog) => {
      problems.push(`a dialog said ${dialog.message()}`);
      dialog.dismiss();
    });
    page.on("request", (request) => {
      if (!request.url().startsWith(`${root}`)) problems.push(`it asked for ${request.url()}`);
    });
    await page.goto(`${root}`);
    await run(page);
    assert.deepEqual(problems, []);
  });
}

/**
 * Clicks the first match, and waits for the page that it leads to.
 * @param {Locator} target
 */
async function open(target) {
  await Promise.all([target.page().waitForEvent("load"), target.first().click()]);
}

/**
 * @param {Page} page
 * @param {string} name
 */
async function follow(page, name) {
  await open(page.getByRole("link", { name, exact: true }));
}

/**
 * Opens every sort of page, and calls `check` on each.
 * @param {Page} page
 * @param {() => Promise<void>} check
 */
async function tour(page, check) {
  const links = ["24h", "webhooks", "Workers", "Pending", "Delayed", "Schedules", "Dead"];
  await check();
  for (const name of [...links, "Show the letters", "Purge all", "Cancel"]) {
    await follow(page, name);
    await check();
  }
  await open(page.locator("a.job"));
  await check();
  for (const name of ["Tenants", "mega-mart"]) {
    await follow(page, name);
    await check();
  }
  await follow(page, "Suspended");
  await check();
  await open(page.locator("a.job"));
  await check();
}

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

visit("numbers and charts update in place, and what is being typed stays", {}, async (page) => {
  const filter = page.getByLabel("Filter by name");
  await filter.fill("web");
  for (const selector of [".chart b", ".plot svg"]) {
    const before = await page.locator(selector).first().innerHTML();
    await page.waitForFunction(
      ({ selector, before }) => document.querySelector(selector)?.innerHTML !== before,
      { selector, before },
    );
  }
  assert.equal(await filter.inputValue(), "web");
  await page.keyboard.press("Enter");
  await page.getByText("1 queue matching").waitFor();
});

visit("updates can be paused and resumed", {}, async (page) => {
  await page.clock.install();
  await page.reload();
  await page.getByRole("button", { name: "Live" }).click();
  await page.locator(".tiles").evaluate((tiles) => tiles.remove());
  await page.clock.runFor(60000);
  assert.equal(await page.locator(".tiles").count(), 0);
  await page.getByRole("button", { name: "Paused" }).click();
  await page.locator(".tiles").waitFor();
});

visit("a page says when it is out of date, and recovers", {}, async (page) => {
  await page.context().setOffline(true);
  await page.getByRole("alert").getByText("out of date").waitFor();
  await page.context().setOffline(false);
  await page.getByRole("alert").waitFor({ state: "hidden" });
});

visit("letters are replayed and purged by clicking", {}, async (page) => {
  await follow(page, "Dead");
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
