// A request as curl and as Python. The key appears only as the name of a variable.

import { ROOT, key } from "./api.js";
import { $, fill, html } from "./dom.js";

/** `method` is the Python client's name for the route. */
export function showCode(method, path, body) {
  fill($("snippets"), snippet("curl", curl(path, body)), snippet("Python", python(method, body)));
  $("code-dialog").showModal();
  $("snippets").querySelector("button").focus();
}

function curl(path, body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const lines = [
    `curl ${quoted(ROOT + path)}`,
    key.get() && '-H "Authorization: Bearer $INTENTLY_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(body))}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

function python(method, body) {
  const [imports, keyArgument] = key.get()
    ? ["import os\n\n", ', os.environ["INTENTLY_API_KEY"]']
    : ["", ""];
  return [
    `${imports}import intently\n`,
    `client = intently.Client(${literal(ROOT)}${keyArgument})`,
    `answer = client.${method}(`,
    ...Object.entries(body).map(([name, value]) => `    ${name}=${literal(value)},`),
    ")",
  ].join("\n");
}

function literal(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  return `{${Object.entries(value)
    .map((pair) => pair.map(literal).join(": "))
    .join(", ")}}`;
}

function snippet(language, text) {
  const code = html("pre", {}, text);
  const onclick = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      // Only HTTPS and localhost have a clipboard.
      getSelection().selectAllChildren(code);
      target.textContent = "Selected: now copy it";
    }
  };
  const copy = html("button", { class: "small", "aria-live": "polite", onclick }, "Copy");
  return html(
    "section",
    { "aria-label": language },
    html("header", {}, html("h3", {}, language), copy),
    code,
  );
}
