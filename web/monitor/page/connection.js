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

export function answered({ connected }) {
  if (connected) show("Live");
  else show("No broker", "The monitor cannot reach Kafka. It keeps trying.");
}

export function failed(error) {
  if (error instanceof Refused && error.status === 401) {
    show("Locked", sessionStorage.getItem("token") ? "That token is wrong." : "");
    dispatchEvent(new Event("locked"));
  } else {
    const cause = error instanceof Refused ? error.message : "The monitor does not answer.";
    show("Reconnecting", `${cause} Labels are hidden until it is back.`, true);
  }
}
