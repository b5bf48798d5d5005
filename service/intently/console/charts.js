// A training's findings, drawn.

import { html, svg } from "./dom.js";

const NAMES = { popularity: "Popularity", retriever: "Retriever", "with ranker": "With ranker" };
const PLOT = { left: 44, right: 388, top: 10, bottom: 124 };

/** The model beside its baselines. A full bar is an NDCG of `most`. */
export function accuracyTable({ scores, served }, most) {
  const row = ([name, own]) =>
    html(
      "tr",
      { class: name === served ? "served" : "" },
      html("th", { scope: "row" }, NAMES[name] ?? name),
      html(
        "td",
        { class: "wide" },
        html("span", { class: "bar", "--share": own.ndcg / most || 0 }),
      ),
      html("td", {}, own.ndcg.toFixed(4), html("small", {}, ` ±${own.margins.ndcg.toFixed(4)}`)),
      html("td", {}, own.hit_rate.toFixed(4)),
      html("td", { class: "extra" }, `${(100 * own.coverage).toFixed(1)}%`),
    );
  const column = (text, kind = "") => html("th", { scope: "col", class: kind }, text);
  const head = html(
    "tr",
    {},
    html("td", {}),
    html("td", { class: "wide" }),
    column("NDCG@10"),
    column("HR@10"),
    column("Coverage", "extra"),
  );
  return html(
    "table",
    {},
    html("thead", {}, head),
    html("tbody", {}, Object.entries(scores).map(row)),
  );
}

export function curveChart(curve) {
  const { left, right, top, bottom } = PLOT;
  const [low, high] = [Math.min(...curve), Math.max(...curve)];
  const x = (epoch) => left + ((right - left) * epoch) / (curve.length - 1 || 1);
  const y = (value) => top + ((bottom - top) * (high - value)) / (high - low || 1);
  const points = curve.map((value, epoch) => `${x(epoch)},${y(value)}`).join(" ");
  const level = (value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, value.toFixed(3)),
  ];
  const dot = (value, epoch) =>
    svg(
      "circle",
      { cx: x(epoch), cy: y(value), r: value === high ? 4 : 2.5 },
      svg("title", {}, `Epoch ${epoch + 1}: ${value.toFixed(4)}`),
    );
  const label = `From ${curve[0].toFixed(3)} to ${curve.at(-1).toFixed(3)} in ${curve.length} epochs`;
  return svg(
    "svg",
    { class: "curve", viewBox: "0 0 400 148", role: "img", "aria-label": label },
    [...new Set([low, (low + high) / 2, high])].flatMap(level),
    svg("polygon", { points: `${left},${bottom} ${points} ${x(curve.length - 1)},${bottom}` }),
    svg("polyline", { points }),
    curve.map(dot),
    svg("text", { x: left, y: bottom + 20 }, "epoch 1"),
    svg("text", { x: right, y: bottom + 20, "text-anchor": "end" }, `${curve.length}`),
  );
}
