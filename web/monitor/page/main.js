// Chooses the view from the address.

import { address, remember } from "./address.js";
import * as overview from "./overview.js";
import * as stream from "./stream.js";
import { byId } from "./text.js";

function closeAll() {
  overview.close();
  stream.close();
  byId("sign-in").hidden = true;
}

function route() {
  const wanted = address();
  if (wanted.has("token")) {
    // An address turns a plus sign into a space.
    sessionStorage.setItem("token", wanted.get("token").trim().replaceAll(" ", "+"));
    remember({ token: null });
  }
  closeAll();
  if (wanted.has("stream")) stream.open(wanted);
  else overview.open(wanted);
}

addEventListener("hashchange", route);
addEventListener("locked", () => {
  closeAll();
  byId("sign-in").hidden = false;
  byId("token").focus();
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  route();
});
route();
