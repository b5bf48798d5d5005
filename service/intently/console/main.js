// Starts the console, and shows the page that the address names.

import { $ } from "./dom.js";
import { setUpKey } from "./key.js";
import * as models from "./models.js";
import { watchStatus } from "./status.js";
import * as tryIt from "./try.js";

const PAGES = { try: tryIt, models };

function show() {
  const current = location.hash === "#models" ? "models" : "try";
  for (const name of Object.keys(PAGES)) {
    $(`${name}-page`).hidden = name !== current;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  PAGES[current].show();
}

setUpKey();
for (const page of Object.values(PAGES)) page.setUp();
addEventListener("hashchange", show);
watchStatus(show);
show();
