// Calling the public API. Paths are relative, so the console works under any prefix.

/** The server's address, as this page reached it. */
export const ROOT = new URL(".", location.href).href;

const KEY_NAME = `intently key for ${ROOT}`;

export const key = {
  get: () => sessionStorage.getItem(KEY_NAME),
  set: (value) => sessionStorage.setItem(KEY_NAME, value),
};

/** Problem details. The status is 0 if no answer came. */
export class Problem extends Error {
  constructor({ status, detail }) {
    super(detail);
    this.status = status;
  }
}

/** A 401 also raises the window's `unauthorized` event. */
export async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (key.get()) headers.Authorization = `Bearer ${asBytes(key.get())}`;
  const options = {
    method,
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  };
  const response = await fetch(ROOT + path, options).catch(() => {
    throw new Problem({
      status: 0,
      detail: "The server does not answer. Check that it is running.",
    });
  });
  const content = await response.json().catch(() => null);
  if (response.ok && content) return content;
  const { status } = response;
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  throw new Problem({
    status,
    detail: content?.detail ?? `Something other than intently answered ${status}.`,
  });
}

/** The server compares UTF-8, and a header holds one byte for each character. */
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
