// What the console knows of items, and which of their fields are what.

import { call } from "./api.js";

const MOST_FIELDS = 24;
const UNASKED = ["description", "available", "group_id"];
const PICTURE_NAME = /image|img|picture|photo|thumb|poster|^cover$/i;
const PICTURE_FILE = /\.(avif|gif|jpe?g|png|svg|webp)(\?|$)/i;
const KIND_NAME = /categor|genre|department|topic|section/i;

const known = new Map();

/** The names of the fields worth showing. */
export async function fieldNames() {
  const names = Object.keys((await call("GET", "v1/catalogue")).fields);
  const isKey = (name) => name === "title" || PICTURE_NAME.test(name);
  return names
    .filter((name) => !UNASKED.includes(name))
    .sort((a, b) => isKey(b) - isKey(a))
    .slice(0, MOST_FIELDS);
}

export function remember(items) {
  for (const { item_id, fields } of items) known.set(item_id, fields ?? {});
}

/** Re-ranking gives the fields of any number of items in one request. */
export async function lookUp(itemIds, fields) {
  const items = [...new Set(itemIds)].filter((id) => !known.has(id));
  if (!items.length) return;
  remember((await call("POST", "v1/rerank", { items, history: [], fields })).items);
}

export const titleOf = (itemId) => String(known.get(itemId)?.title ?? itemId);

export function pictureOf(itemId) {
  const isPicture = ([name, value]) =>
    isUrl(value) && (PICTURE_NAME.test(name) || PICTURE_FILE.test(value));
  return valuesOf(itemId).find(isPicture)?.[1];
}

/** The item's first category, if it has one. */
export const kindOf = (itemId) => valuesOf(itemId).find(([name]) => KIND_NAME.test(name))?.[1];

/** [name, value] of each field that reads well on a card. A list gives a pair for each value. */
export const factsOf = (itemId) =>
  valuesOf(itemId).filter(
    ([name, value]) => name !== "title" && !isUrl(value) && !PICTURE_NAME.test(name),
  );

const isUrl = (value) => /^https?:\/\//i.test(value);

function valuesOf(itemId) {
  return Object.entries(known.get(itemId) ?? {})
    .flatMap(([name, cell]) => [cell].flat().map((value) => [name, value]))
    .filter(([, value]) => typeof value !== "object");
}
