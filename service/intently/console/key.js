// Asking for the key.

import { call, key } from "./api.js";
import { $, onSubmit, say } from "./dom.js";

export function setUpKey() {
  addEventListener("unauthorized", askForKey);
  $("change-key").onclick = askForKey;
  $("change-key").hidden = !key.get();
  onSubmit("key-form", tryKey);
}

export function askForKey() {
  $("change-key").hidden = false;
  if (!$("key-dialog").open) $("key-dialog").showModal();
}

async function tryKey() {
  const former = key.get() ?? "";
  key.set($("key").value.trim());
  try {
    await call("GET", "v1/catalogue");
    location.reload();
  } catch (problem) {
    key.set(former);
    say(
      "key-fault",
      problem.status === 401 ? "The server does not know that key." : problem.message,
    );
    $("key").select();
  }
}
