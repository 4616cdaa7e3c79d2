// Says whether what the page shows is live.

import { Refused } from "./api.js";
import { byId, write } from "./text.js";

function show(word, problem = "", unreachable = false) {
  write(byId("connection"), word);
  write(byId("banner"), problem);
  byId("banner").hidden = !problem;
  document.body.classList.toggle("offline", word !== "Live");
  document.body.classList.toggle("unreachable", unreachable);
}

export function answered({ problem }) {
  show(...problem ?? ["Live"]);
}

export function failed(error) {
  if (error instanceof Refused && error.status === 401) {
    const cause = error.message === "damaged"
      ? "That token is damaged: it has a space or a character that no token has. Copy it again."
      : "That token is wrong, or is not whole.";
    show("Locked", sessionStorage.getItem("token") ? cause : "");
    dispatchEvent(new Event("locked"));
  } else {
    const cause = error instanceof Refused ? error.message : "The monitor does not answer.";
    show("Reconnecting", `${cause} Labels are hidden until it is back.`, true);
  }
}
