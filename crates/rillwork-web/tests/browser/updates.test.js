// How pages keep themselves up to date, and say when they are not.

import assert from "node:assert/strict";

import { open, visit } from "./support.js";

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

visit("a page whose updates hang warns within two of them, with its age", {}, async (page) => {
  await page.clock.install();
  await page.goto("workers");
  const status = page.locator("#live");
  await status.getByText("Live").waitFor();
  await page.route("**/workers", () => {});
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 500));
  await page.clock.runFor(4000);
  assert.equal(await status.innerText(), "Out of date");
  await page.clock.runFor(10000);
  assert.match(await page.getByRole("alert").innerText(), /out of date.* is 1\ds old/);
});

visit("during an outage the last numbers stay, with the reason and their age", {}, async (page) => {
  await page.goto("workers");
  const problem = await (await page.request.get("queue?queue=nowhere")).text();
  await page.route("**/workers", (route) => route.fulfill({ status: 503, body: problem }));
  await page.getByRole("alert").getByText("there is no queue").waitFor();
  assert.match(await page.getByRole("alert").innerText(), /is \d+s old/);
  assert(await page.getByText("mail-1").isVisible());
  await page.unrouteAll();
  await page.getByRole("button", { name: "Live" }).waitFor();
});

visit("a page says that selected text pauses it, and still notices an outage", {}, async (page) => {
  await page.getByRole("heading", { level: 1 }).selectText();
  await page.getByRole("button", { name: "Paused" }).waitFor();
  assert.match(await page.getByRole("alert").innerText(), /text is selected.* is \d+s old/);
  await page.context().setOffline(true);
  await page.getByRole("button", { name: "Out of date" }).waitFor();
  await page.context().setOffline(false);
  await page.evaluate(() => getSelection()?.removeAllRanges());
  await page.getByRole("button", { name: "Live" }).waitFor();
});

visit("the page of a queue that is not there recovers when it is", {}, async (page) => {
  const missing = await (await page.request.get("queue?queue=nowhere")).text();
  const notYet = { status: 404, contentType: "text/html", body: missing };
  await page.route(/queue=emails$/, (route) => route.fulfill(notYet), { times: 2 });
  await page.goto("queue?queue=emails");
  await page.getByRole("button", { name: "Retrying" }).waitFor();
  await page.getByRole("heading", { name: "emails" }).waitFor();
});

visit("a focused button stays with its job, and passes to no other", {}, async (page) => {
  await page.goto("dead?queue=comments");
  const buttons = page.locator("tbody").getByRole("button", { name: "Replay" });
  const actions = await buttons.evaluateAll((all) => all.map((button) => button.closest("form")?.action));
  const [first = "", second = ""] = actions;
  const focused = () => page.evaluate(() => document.activeElement?.closest("form")?.action);
  await buttons.nth(1).focus();

  await page.request.post(first);
  // It has moved up to where a pointer may be heading, so for a moment it takes no click.
  await page.waitForFunction(() => {
    const rows = document.querySelectorAll("tbody button");
    return rows.length === 2 && [...rows].every((row) => getComputedStyle(row).pointerEvents === "none");
  });
  assert.equal(await focused(), second);

  await page.request.post(second);
  await buttons.nth(1).waitFor({ state: "detached" });
  assert.equal(await focused(), undefined);
  await open(buttons);
  await page.getByText("Replayed 1 dead letter.").waitFor();
});

visit("a button that is pressed again after an update sends the same form", {}, async (page) => {
  await page.goto("schedules");
  /** @type {(string | null)[]} */
  const forms = [];
  // With this status the browser stays on the page, as it does while an answer is slow.
  await page.route(/schedule\?/, (route) => {
    forms.push(route.request().postData());
    return route.fulfill({ status: 204 });
  });
  await page.getByRole("button", { name: "Run now" }).first().focus();
  await page.keyboard.press("Enter");
  await page.getByRole("alert").getByText("your change is being made").waitFor();
  await Promise.all([page.waitForResponse(/schedule\?/), page.keyboard.press("Enter")]);
  assert.match(forms[0] ?? "", /^once=/);
  assert.deepEqual(forms, [forms[0], forms[0]]);
});
