// The filter's editor.

import { factsOf } from "./catalogue.js";
import { $, fill, html, say } from "./dom.js";

/** The filter as part of a request, or null if it is not JSON yet. */
export function readFilter() {
  const text = $("filter").value.trim();
  try {
    return text ? { filter: JSON.parse(text) } : {};
  } catch {
    showFilterFault('This is not JSON yet. A filter looks like {"price": {"lte": 50}}.');
    return null;
  }
}

export function showFilterFault(text) {
  say("filter-fault", text);
  $("filter").ariaInvalid = Boolean(text);
  $("try-page").classList.toggle("stale", Boolean(text));
}

/** A button for each field of these items, which adds a condition that the first of them meets. */
export function offerConditions(items) {
  const examples = new Map();
  for (const [name, value] of items.flatMap((item) => factsOf(item.item_id))) {
    if (!examples.has(name)) examples.set(name, typeof value === "number" ? { lte: value } : value);
  }
  const chip = ([name, wanted]) =>
    html("button", { onclick: () => add(name, wanted) }, `+ ${name}`);
  fill($("fields"), [...examples].map(chip));
}

function add(name, wanted) {
  $("filter").value = JSON.stringify({ ...readFilter()?.filter, [name]: wanted }, null, 2);
  $("filter").dispatchEvent(new Event("input"));
}
