// An item on the page.

import { factsOf, kindOf, pictureOf, titleOf } from "./catalogue.js";
import { html } from "./dom.js";

const MOST_FACTS = 3;

/** A list's item, as a button. Pointing at it marks its reasons in the history. */
export function card(item, onPick) {
  const { item_id: itemId, score, because } = item;
  const mark = (on) => () => markReasons(on ? because : []);
  const pointing = {
    onpointerenter: mark(true),
    onfocus: mark(true),
    onpointerleave: mark(false),
    onblur: mark(false),
  };
  const button = html(
    "button",
    { class: "card", "data-item": itemId, onclick: () => onPick(itemId), ...pointing },
    picture(itemId),
    html(
      "span",
      { class: "words" },
      html("span", { class: "title" }, titleOf(itemId)),
      facts(itemId),
      reason(item),
    ),
    html(
      "span",
      { class: "score", title: "Score" },
      score < 0.001 ? score.toExponential(0) : score.toFixed(3),
    ),
  );
  return html("li", {}, button);
}

/** The item's own picture, over initials in its category's colour. */
export function picture(itemId) {
  const [src, title] = [pictureOf(itemId), titleOf(itemId)];
  const letters = title.match(/(?<=^|\s)\p{L}/gu) ?? [...title];
  const initials = letters.slice(-2).join("");
  const onerror = (event) => event.target.remove();
  return html(
    "span",
    { class: "picture", "aria-hidden": true, "--hue": hue(kindOf(itemId) ?? title) },
    initials,
    src && html("img", { alt: "", referrerpolicy: "no-referrer", loading: "lazy", src, onerror }),
  );
}

function hue(text) {
  return [...String(text)].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 359, 7);
}

function facts(itemId) {
  const all = factsOf(itemId);
  const named = ([name, value]) => `${name} ${value}`;
  // The title often has the brand or the category already. A bare number would say nothing.
  const shown = all
    .filter(([, value]) => typeof value !== "string" || !titleOf(itemId).includes(value))
    .map((fact) => (typeof fact[1] === "string" ? fact[1] : named(fact)));
  return html(
    "span",
    { class: "facts", title: all.map(named).join("\n") },
    shown.slice(0, MOST_FACTS).join(" · "),
  );
}

function reason({ because, because_query: query }) {
  const causes = [...(query ? [`“${query}”`] : []), ...because.map(titleOf)];
  if (!causes.length) return null;
  return html(
    "span",
    { class: "because", title: causes.join("\n") },
    "because ",
    html("b", {}, causes.join(", ")),
  );
}

function markReasons(itemIds) {
  for (const step of document.querySelectorAll("#history [data-item]")) {
    step.classList.toggle("reason", itemIds.includes(step.dataset.item));
  }
}
