// A browser on the demo's dashboard, and ways to move about in it.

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
export function visit(name, options, run) {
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
export async function open(target) {
  await Promise.all([target.page().waitForEvent("load"), target.first().click()]);
}

/**
 * @param {Page} page
 * @param {string} name
 */
export async function follow(page, name) {
  await open(page.getByRole("link", { name, exact: true }));
}

/**
 * Opens every sort of page, and calls `check` on each.
 * @param {Page} page
 * @param {() => Promise<void>} check
 */
export async function tour(page, check) {
  const links = ["24h", "webhooks", "Change", "Jobs", "Erase all", "Workers", "Pending", "Delayed", "Schedules", "Dead"];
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
