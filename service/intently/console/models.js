// The Models page: the versions that are kept, and choosing among them.

import { call } from "./api.js";
import { accuracyTable, curveChart } from "./charts.js";
import { $, badge, empty, fill, html, say } from "./dom.js";
import { counted } from "./format.js";
import { askForKey } from "./key.js";
import { showStatus } from "./status.js";
import { cancelTraining, followTraining, startTraining } from "./training.js";

const SUSPENDED =
  "Since the rollback, new models are kept but none goes live until you promote one.";

export function setUp() {
  const train = (options) => attempt(async () => follow(await startTraining(options)));
  $("retrain").onclick = () => train({});
  $("reseed").onclick = () => train({ seed: crypto.getRandomValues(new Uint32Array(1))[0] });
  $("cancel-job").onclick = () => attempt(cancelTraining);
  $("roll-back").onclick = () => choose("rollback", "Go back to the model before the live one?");
}

export function show() {
  say("fault");
  attempt(async () => {
    render(await call("GET", "v1/models"));
    await follow();
  });
}

async function attempt(action) {
  say("models-fault");
  try {
    await action();
  } catch (problem) {
    if (problem.status !== 403 || $("change-key").hidden)
      return say("models-fault", problem.message);
    const button = html("button", { onclick: askForKey }, "Enter the admin key");
    fill(
      $("versions"),
      empty("Models need the admin key", "This key opens only the lists.", button),
    );
  }
}

async function follow(job) {
  if (await followTraining(job)) render(await call("GET", "v1/models"));
}

function choose(path, question) {
  if (confirm(question)) attempt(async () => render(await call("POST", `v1/models/${path}`)));
}

function render({ models, automatic }) {
  const most = Math.max(
    ...models.flatMap((model) => Object.values(model.report?.scores ?? {})).map((own) => own.ndcg),
  );
  $("model-actions").hidden = false;
  $("roll-back").disabled = models.length < 2;
  fill(
    $("versions"),
    !automatic && html("p", { class: "notice" }, SUSPENDED),
    models.map((model) => version(model, most, automatic)),
  );
  showStatus();
}

function version({ version: name, live, passed, preset, reason, report }, most, automatic) {
  const promote = () =>
    choose(`${encodeURIComponent(name)}/promote`, `Make ${name} the live model?`);
  const counts = report
    ? ["event", "user", "item"].map((noun) => counted(report.counts[`${noun}s`], noun))
    : [];
  return html(
    "article",
    { class: `panel version ${live ? "live" : ""}`, "aria-label": name },
    html(
      "header",
      {},
      html("h3", {}, name),
      live ? badge("live", "good") : passed ? badge("kept") : badge("held back", "warn"),
      html("span", { class: "hint" }, [`${preset} preset`, ...counts].join(" · ")),
      // Promoting the live model is how to end a suspension and stay with it.
      !(live && automatic) && html("button", { class: "small", onclick: promote }, "Promote"),
    ),
    report && findings(report, most),
    html(
      "p",
      { class: `verdict ${passed ? "good" : "bad"}` },
      html("b", {}, passed ? "Passed the gate. " : "Failed the gate. "),
      reason,
    ),
  );
}

function findings(report, most) {
  const figure = (caption, content) => html("figure", {}, html("figcaption", {}, caption), content);
  return html(
    "div",
    { class: "findings" },
    figure(`Accuracy on ${counted(report.cases, "held-out event")}`, accuracyTable(report, most)),
    report.curve.length > 0 &&
      figure("The retriever's NDCG@50 as it trained", curveChart(report.curve)),
  );
}
