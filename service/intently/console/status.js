// The status strip.

import { call } from "./api.js";
import { $, fill, html } from "./dom.js";
import { counted } from "./format.js";

const POLL_MILLISECONDS = 3000;
const REDIS_TONES = { ok: "good", filling: "warn", full: "bad", down: "bad" };

let last;

/** Calls `onChange` when answers may differ: a new model, or the server or Redis came or went. */
export function watchStatus(onChange) {
  const poll = async () => {
    if (!document.hidden) {
      const now = await showStatus();
      if (last && now !== last) onChange();
      last = now;
    }
    setTimeout(poll, POLL_MILLISECONDS);
  };
  poll();
}

export async function showStatus() {
  const health = await call("GET", "healthz").catch(() => null);
  fill($("status"), health ? lights(health) : light("Server", "does not answer", "bad"));
  return `${health?.model} ${health?.redis}`;
}

function lights(health) {
  return [
    light("Model", health.model, "good"),
    light("Redis", health.redis, REDIS_TONES[health.redis]),
    light("Archive", ...archive(health)),
  ];
}

function archive({ redis, worker, backlog, status }) {
  if (redis === "down") return ["unknown", "warn"];
  const lag = backlog ? `${counted(backlog, "post")} behind` : "up to date";
  if (worker !== "ok") return [`${lag}, no worker`, "warn"];
  return [lag, status === "ok" ? "good" : "warn"];
}

const light = (name, text, tone) => html("li", { class: tone }, `${name} `, html("b", {}, text));
