// Starting a training, and following it.

import { call } from "./api.js";
import { $, say } from "./dom.js";
import { percent } from "./format.js";

const POLL_MILLISECONDS = 500;

let followed;

const isActive = (job) => ["queued", "running"].includes(job.status);

export const startTraining = (options) => call("POST", "v1/jobs", { kind: "train", ...options });

export const cancelTraining = () => call("DELETE", `v1/jobs/${followed}`);

/** Show the training under way, whoever started it, until it ends. Says whether there was one. */
export async function followTraining(started) {
  const job =
    started ??
    (await call("GET", "v1/jobs")).jobs.findLast((each) => each.kind === "train" && isActive(each));
  if (!job || followed) return false;
  followed = job.id;
  try {
    for (let now = job; render(now); now = await call("GET", `v1/jobs/${job.id}`)) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    }
    return true;
  } catch (problem) {
    $("job").hidden = true;
    throw problem;
  } finally {
    followed = undefined;
    $("retrain").disabled = false;
  }
}

/** Returns whether the job goes on. */
function render(job) {
  const [title, detail] = summary(job);
  $("job").hidden = false;
  $("job").dataset.status = job.status;
  say("job-title", title);
  say("job-detail", detail);
  say("job-log", job.log.join("\n"));
  $("retrain").disabled = isActive(job);
  $("cancel-job").hidden = $("job-progress").hidden = !isActive(job);
  // A job has its result a moment before it ends.
  $("reseed").hidden = isActive(job) || job.result?.trained !== false;
  if (job.progress) $("job-progress").value = job.progress;
  else $("job-progress").removeAttribute("value");
  return isActive(job);
}

function summary({ status, stage, progress, result, error }) {
  if (status === "queued") return ["Waiting for the worker", "Jobs run one at a time."];
  if (status === "running")
    return [stage || "Starting", `${percent(progress)} of this stage. You can leave this page.`];
  if (status === "cancelled") return ["Training was cancelled", "The live model has not changed."];
  if (status === "failed") return ["Training failed", error];
  if (!result.trained) return ["Nothing has changed", result.reason];
  return [`${result.model} is ${result.promoted ? "live" : "kept, but not live"}`, result.reason];
}
