// Building the page. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) =>
  built(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  built(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** `onclick` adds a listener, and `--hue` sets a CSS variable. Falsy children are left out. */
function built(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Replace an element's content, and keep the keyboard's place in it. */
export function fill(element, ...children) {
  const buttons = () => [...element.querySelectorAll("button")];
  const place = buttons().indexOf(document.activeElement);
  element.replaceChildren(...children.flat().filter(Boolean));
  if (place >= 0) (buttons()[place] ?? buttons().at(-1))?.focus({ preventScroll: true });
}

/** Setting the same text again would make a screen reader repeat it. */
export function say(id, text = "") {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export function onSubmit(id, action) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);

export const empty = (title, ...detail) =>
  html("div", { class: "empty" }, html("strong", {}, title), html("p", {}, ...detail));
