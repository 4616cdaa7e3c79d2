// Chooses the view from the address.

import * as overview from "./overview.js";
import * as stream from "./stream.js";
import { byId } from "./text.js";

function closeAll() {
  overview.close();
  stream.close();
  byId("sign-in").hidden = true;
}

function route() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  if (wanted.has("token")) {
    sessionStorage.setItem("token", wanted.get("token"));
    wanted.delete("token");
    history.replaceState(null, "", `#${wanted}`);
  }
  closeAll();
  if (wanted.has("stream")) stream.open(wanted.get("stream"), wanted.get("task") ?? "");
  else overview.open();
}

addEventListener("hashchange", route);
addEventListener("locked", () => {
  closeAll();
  byId("sign-in").hidden = false;
  byId("token").focus();
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value);
  route();
});
route();
