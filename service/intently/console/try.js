// The Try it page: asks for every list again whenever the visit changes.

import { call } from "./api.js";
import { card } from "./cards.js";
import { fieldNames, lookUp, remember } from "./catalogue.js";
import { $, badge, empty, fill, html, onSubmit, say } from "./dom.js";
import { offerConditions, readFilter, showFilterFault } from "./filter.js";
import { percent } from "./format.js";
import { showCode } from "./snippets.js";
import { addSearch, addView, historyItems, setUpVisitor, showHistory, subject } from "./visitor.js";

const TYPING_MILLISECONDS = 150;
const PATHS = {
  recommend: "v1/recommendations",
  intents: "v1/intents",
  search: "v1/search",
  trending: "v1/recommendations",
};

let fields = [];
let hasFields = false;
let turn = 0;
let typing;

export function setUp() {
  setUpVisitor(refresh);
  $("query").oninput = $("filter").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING_MILLISECONDS);
  };
  onSubmit("search", () => {
    addSearch(query());
    refresh();
  });
  for (const button of document.querySelectorAll("[data-code]")) {
    const name = button.dataset.code;
    button.onclick = () => showCode(name, PATHS[name], bodies(readFilter())[name]);
  }
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || $("try-page").hidden || event.target.matches("input, textarea"))
      return;
    event.preventDefault();
    $("query").focus();
  });
}

export function show() {
  hasFields = false;
  refresh();
}

const query = () => $("query").value.trim();

function bodies(filter) {
  const visit = subject();
  const options = { ...filter, fields };
  return {
    recommend: { ...visit, k: 10, ...options },
    intents: { ...visit, k: 4, ...options },
    search: { query: query(), ...visit, k: 8, ...options },
    trending: { history: [], k: 8, exclude: historyItems(), ...options },
  };
}

async function refresh() {
  const [mine, filter] = [++turn, readFilter()];
  if (!filter) return showHistory();
  try {
    const answers = await ask(filter);
    if (mine === turn) render(answers);
  } catch (problem) {
    if (mine !== turn) return;
    hasFields = false; // One of them may have left the catalogue.
    const isFilter = problem.status === 422 && /^(body\.)?filter/.test(problem.message);
    showFilterFault(isFilter ? problem.message.replace(/^.*?: /, "") : "");
    say("fault", isFilter ? "" : problem.message);
    $("try-page").classList.add("stale");
    showHistory();
  }
}

async function ask(filter) {
  if (!hasFields) fields = await fieldNames();
  hasFields = true;
  const own = bodies(filter);
  const post = (name) => call("POST", PATHS[name], own[name]);
  const [list, shelves, trending, found] = await Promise.all([
    post("recommend"),
    post("intents"),
    post("trending"),
    query() && post("search"),
  ]);
  const items = [list, ...shelves.intents, trending, found].flatMap((each) => each.items ?? []);
  remember(items);
  await lookUp([...historyItems(), ...items.flatMap((item) => item.because)], fields);
  return { list, shelves, trending, found };
}

function render({ list, shelves, trending, found }) {
  say(
    "fault",
    list.degraded ? "Redis is not available, so these lists lack the stored history." : "",
  );
  showFilterFault("");
  showHistory();
  offerConditions(list.items);
  fill($("strategy"), badge(list.strategy, list.strategy === "personal" ? "accent" : ""));
  fill($("list"), cards("ranked", list.items, view));
  fill($("shelves"), shelvesOf(shelves));
  fill($("popular"), cards("tiles", trending.items, view));
  $("found").hidden = !found;
  if (found)
    fill(
      $("results"),
      cards("tiles", found.items, viewResult, "Try other words, or loosen the filter."),
    );
}

function shelvesOf({ strategy, intents }) {
  if (strategy !== "personal")
    return empty("No interests yet", "Search, or click any item, and watch the page follow.");
  return intents.length ? intents.map(shelf) : cards("tiles", []);
}

function shelf({ label, weight, items }) {
  const share = html("span", { class: "bar", "--share": weight });
  const heading = html(
    "header",
    {},
    html("h3", {}, label),
    share,
    html("span", { class: "hint" }, percent(weight)),
  );
  return html("section", { class: "shelf" }, heading, cards("tiles", items, view));
}

function cards(
  layout,
  items,
  onPick,
  remedy = "Loosen the filter, or add items to the catalogue.",
) {
  if (!items.length) return empty("No items", remedy);
  return html(
    "ol",
    { class: layout },
    items.map((item) => card(item, onPick)),
  );
}

function view(itemId) {
  addView(itemId);
  refresh();
}

/** As in a shop, picking a result ends the search. */
function viewResult(itemId) {
  addSearch(query());
  $("query").value = "";
  $("list").querySelector("button")?.focus({ preventScroll: true });
  view(itemId);
}
