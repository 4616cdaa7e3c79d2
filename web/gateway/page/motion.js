// Streams this device's motion to a gateway, and shows the label. It needs no library.
// The address may end in #stream=NAME&token=TOKEN&gateway=URL.
const options = new URLSearchParams(location.hash.slice(1));
const stream = options.get("stream") ?? "browser";
const MOST_UNANSWERED = 1200;
const STALE_MS = 10_000;
const show = (id, text) => { document.getElementById(id).textContent = text; };

const recording = `page-${Date.now()}`;
let readings = [];
// A chunk is kept until the gateway answers for it, and sent again on the next connection.
const unanswered = [];
let socket, cursor, sent, stale;

function connect() {
  const url = new URL(`v1/streams/${encodeURIComponent(stream)}/socket`, options.get("gateway") ?? location.href);
  url.protocol = url.protocol.replace("http", "ws");
  if (options.has("token")) url.searchParams.set("token", options.get("token"));
  if (cursor) url.searchParams.set("after", cursor);
  socket = new WebSocket(url);
  sent = [];
  socket.onopen = () => {
    show("note", "Connected. The first label takes about five seconds.");
    unanswered.forEach(send);
  };
  socket.onmessage = ({ data }) => receive(JSON.parse(data));
  socket.onclose = ({ reason }) => {
    show("note", `Not connected: ${reason || "check the address and the token"}. Trying again.`);
    setTimeout(connect, 1000 + 1000 * Math.random());
  };
}

function send(chunk) {
  if (socket.readyState !== WebSocket.OPEN) return;
  sent.push(new WeakRef(chunk));
  socket.send(JSON.stringify(chunk));
}

function receive(message) {
  cursor = message.cursor ?? cursor;
  if (message.type === "error") show("note", message.reason);
  if ("chunk" in message && !message.retry) {
    const at = unanswered.indexOf(sent[message.chunk].deref());
    if (at >= 0) unanswered.splice(at, 1);
  }
  const { record } = message;
  // After an outage, labels of long ago come first.
  if (message.type === "label" && record.recording === recording && Date.now() - 1000 * record.time < STALE_MS) {
    show("label", record.label ?? `No label: ${record.status}`);
    show("note", record.label ? `Model-labelled, ${Math.round(100 * record.probabilities[record.label])}% sure.` : "");
    clearTimeout(stale);
    stale = setTimeout(show, STALE_MS, "label", "No label: none is arriving");
  }
}

function flush() {
  if (readings.length < 4) return;
  const [times, ...samples] = [0, 1, 2, 3].map((column) => readings.map((row) => row[column]));
  const chunk = { recording, unit: "m/s^2", channels: ["x", "y", "z"], times, samples };
  readings = [];
  if (unanswered.push(chunk) > MOST_UNANSWERED) {
    unanswered.shift();
    show("note", "Not connected for five minutes: the oldest motion is being dropped.");
  }
  send(chunk);
}

document.getElementById("start").onclick = async ({ target }) => {
  if (!window.DeviceMotionEvent) return show("note", "Browsers give motion only to pages on HTTPS or localhost.");
  // iOS asks the user, and only after a tap.
  if (await DeviceMotionEvent.requestPermission?.() === "denied") return show("note", "Motion was not allowed.");
  target.hidden = true;
  // The page's own clock never steps, though it may pause while the device sleeps.
  let origin = performance.timeOrigin;
  addEventListener("devicemotion", ({ timeStamp, accelerationIncludingGravity: a }) => {
    if (a?.x == null) return show("note", "This device has no accelerometer.");
    if (Date.now() - origin - performance.now() > 1000) origin = Date.now() - performance.now();
    readings.push([(origin + timeStamp) / 1000, a.x, a.y, a.z]);
  });
  connect();
  setInterval(flush, 250);
};
