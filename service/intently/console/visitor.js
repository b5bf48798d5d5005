// Who is visiting: a user's stored history, and the steps taken on this page, which are never posted.

import { call } from "./api.js";
import { picture } from "./cards.js";
import { titleOf } from "./catalogue.js";
import { $, fill, html, onSubmit, say } from "./dom.js";
import { counted } from "./format.js";

const MOST_STORED = 50;

let visit = { userId: "", stored: [], steps: [], note: "" };
let changed;

export function setUpVisitor(onChange) {
  changed = onChange;
  onSubmit("visitor-form", () => become($("user-id").value));
  $("new-visitor").onclick = () => become("");
  // Without the admin key there are no users to offer, but an id can still be typed.
  call("GET", "v1/users").then(offer, () => {});
}

/** The part of a request that says who it is for. */
export const subject = () => ({
  ...(visit.userId && { user_id: visit.userId }),
  history: visit.steps.map((step) => (step.query ? step : step.item_id)),
});

export const historyItems = () =>
  [...visit.stored, ...visit.steps].map((step) => step.item_id).filter(Boolean);

export function addView(itemId) {
  visit.steps.push({ type: "view", item_id: itemId });
}

export function addSearch(query) {
  if (query && visit.steps.findLast((step) => step.query)?.query !== query) {
    visit.steps.push({ type: "search", query });
  }
}

export function showHistory() {
  const rows = [
    ...visit.stored.map((event) => row(event, when(event))),
    ...visit.steps.map((step) => row(step, "on this page", removal(step))),
  ];
  fill($("history"), rows.reverse());
  say("history-note", visit.note || (rows.length ? "" : "No history yet."));
}

function offer({ users }) {
  fill(
    $("users"),
    users.map((user) => html("option", { value: user.user_id }, counted(user.events, "event"))),
  );
  $("some-visitor").hidden = !users.length;
  let turn = 0;
  $("some-visitor").onclick = () => become(users[turn++ % users.length].user_id);
}

async function become(userId) {
  $("user-id").value = userId;
  const own = (visit = { userId, stored: [], steps: [], note: "" });
  if (userId) Object.assign(own, await storedHistory(userId));
  changed();
}

async function storedHistory(userId) {
  try {
    const { events } = await call("GET", `v1/users/${encodeURIComponent(userId)}/events`);
    const shown = events.length > MOST_STORED ? ` The newest ${MOST_STORED} are shown.` : "";
    return {
      stored: events.slice(-MOST_STORED),
      note: `This user has ${counted(events.length, "stored event")}.${shown}`,
    };
  } catch (problem) {
    const cause = problem.status === 403 ? "Only the admin key may read it." : problem.message;
    return { note: `The stored history is not shown, though the lists use it. ${cause}` };
  }
}

function row({ type, item_id: itemId, query }, time, button) {
  const words = [query && `“${query}”`, itemId && titleOf(itemId)].filter(Boolean).join(" → ");
  return html(
    "li",
    itemId ? { "data-item": itemId } : {},
    itemId ? picture(itemId) : html("span", { class: "picture lens" }),
    html(
      "span",
      { class: "words" },
      html("span", { class: "title", title: words }, words),
      html(
        "span",
        { class: "facts" },
        [type.replaceAll("_", " "), time].filter(Boolean).join(" · "),
      ),
    ),
    button,
  );
}

const when = ({ timestamp }) =>
  timestamp && new Date(timestamp).toLocaleDateString(undefined, { dateStyle: "medium" });

function removal(step) {
  const onclick = () => {
    visit.steps = visit.steps.filter((other) => other !== step);
    changed();
  };
  return html(
    "button",
    { class: "remove", "aria-label": `Remove ${step.query ?? titleOf(step.item_id)}`, onclick },
    "×",
  );
}
