// BullMQ's side of `harness/src/trial/flow.rs`, tuned: finished jobs are removed.
// Arguments: the server's URL, and the trial as JSON. It prints the sample as JSON.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";

import { FlowProducer, Worker } from "bullmq";

/** @import { FlowJob, Job } from "bullmq" */

const CHUNK = 50;
const WARM_UP_DIVISOR = 10;
const CONCURRENCY = 100;

const [url, trial] = process.argv.slice(2);
assert(url && trial, "run this with `cargo xtask bench`");
const { many, in_turn: inTurn } = JSON.parse(trial);
/** @type {{ shape: { calls?: number, fan_out?: number }, count: number }} */
const { shape, count } = many ?? inTurn;
const warmUp = Math.ceil(count / WARM_UP_DIVISOR);
const { hostname: host, port } = new URL(url);
const connection = { host, port: Number(port) };

/**
 * @param {string} name
 * @param {number} id
 * @param {FlowJob[]} children
 * @returns {FlowJob}
 */
function job(name, id, children) {
  const to = `user${String(id).padStart(7, "0")}@example.com`;
  const subject = "Your order has left our warehouse and should arrive on Friday";
  const data = { id, due: 0, to, subject, urgent: id % 2 === 0 };
  return { name, queueName: "mail", data, opts: { removeOnComplete: true }, children };
}

/**
 * A chain runs from the inside out, so the job named `last` is at the top.
 * @param {number} id
 * @returns {FlowJob}
 */
function flow(id) {
  let children = Array.from({ length: shape.fan_out ?? 0 }, (_, part) => job("part", part, []));
  for (let link = 1; link < (shape.calls ?? 0); link++) children = [job("part", id, children)];
  return job("last", id, children);
}

/**
 * @param {Job} job
 * @returns {Promise<number>}
 */
async function handle(job) {
  if (job.name === "last" && shape.fan_out) {
    const outputs = Object.values(await job.getChildrenValues());
    const sum = outputs.reduce((sum, output) => sum + output, 0);
    assert.equal(sum, (shape.fan_out * (shape.fan_out - 1)) / 2);
  }
  return job.data.id;
}

const producer = new FlowProducer({ connection });
const worker = new Worker("mail", handle, { connection, concurrency: CONCURRENCY });
const progress = new EventEmitter();
let unfinished = 0;
worker.on("failed", (_, error) => progress.emit("error", error));
worker.on("completed", ({ name }) => {
  if (name === "last" && --unfinished === 0) progress.emit("finished");
});

/**
 * @param {number} flows
 * @returns {Promise<number>} The milliseconds that they took.
 */
async function run(flows) {
  const [start, finished] = [performance.now(), once(progress, "finished")];
  unfinished = flows;
  for (let first = 0; first < flows; first += CHUNK) {
    const length = Math.min(CHUNK, flows - first);
    await producer.addBulk(Array.from({ length }, (_, offset) => flow(first + offset)));
  }
  await finished;
  return performance.now() - start;
}

/** @returns {Promise<Record<string, number | undefined>>} */
async function measure() {
  if (many) {
    await run(warmUp);
    return { workflows: (count * 1000) / (await run(count)) };
  }
  const millis = [];
  while (millis.length < warmUp + count) millis.push(await run(1));
  return { p50: millis.slice(warmUp).sort((a, b) => a - b)[Math.floor(count / 2)] };
}

await Promise.all([producer.waitUntilReady(), worker.waitUntilReady()]);
const before = process.cpuUsage();
const sample = await measure();
const { user, system } = process.cpuUsage(before);
console.log(JSON.stringify({ ...sample, client_cpu_each: (user + system) / (warmUp + count) }));
await Promise.all([worker.close(), producer.close()]);
