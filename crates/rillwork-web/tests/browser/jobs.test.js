// Searching for jobs.

import assert from "node:assert/strict";

import { follow, open, visit } from "./support.js";

visit("a pasted tag leads to an order's jobs, and those to their logs", {}, async (page) => {
  await page.getByRole("searchbox", { name: "Find jobs by a tag" }).fill(' "order-10500" ');
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await open(page.locator("a.job", { hasText: "fulfilments" }));
  await page.locator(".log").getByText("reserving the stock").first().waitFor();
});

visit("a long scan goes on by itself, and finds a job at the far end", {}, async (page) => {
  await page.goto("jobs?queue=search-index&containing=48399");
  await page.getByText("That is all.").waitFor({ timeout: 90000 });
  assert.equal(await page.locator("a.job").count(), 1);
});

visit("a scan shows how far it has got, and can be stopped and taken up again", {}, async (page) => {
  await page.route("**/jobs?*after=*", () => {});
  await page.goto("jobs?containing=nowhere");
  await page.getByText(/Searched [\d,]+ of about/).waitFor();
  const aborted = page.waitForEvent("requestfailed");
  await page.getByRole("button", { name: "Stop" }).click();
  await aborted;
  await page.unrouteAll();
  await follow(page, "Keep searching");
  await page.getByText("That is all.").waitFor({ timeout: 90000 });
});

visit("a scan that goes on by itself says what it could not read", {}, async (page) => {
  await page.goto("jobs?containing=nowhere");
  await page.getByText("That is all.").waitFor({ timeout: 90000 });
  await page.getByText("3 jobs could not be read").waitFor();
});

visit("a tag's jobs are erased once that is confirmed", {}, async (page) => {
  await page.goto("jobs?q=employee-1");
  await follow(page, "Erase all");
  await open(page.getByRole("button", { name: "Erase 1 job" }));
  await page.getByText("Erased 1 job.").waitFor();
  await page.getByText("No job has this tag").waitFor();
});
