// Requests to the monitor's server, and the loop that repeats them.

const TIMEOUT_MS = 5000;
const SEND_TIMEOUT_MS = 60000;

export class Refused extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

/** GET, or POST when there is a body. Throws `Refused` when the server answers with an error. */
export async function request(path, query, body) {
  const token = sessionStorage.getItem("token");
  if (token && !/^[!-~]+$/.test(token)) throw new Refused(401, "damaged");
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    signal: AbortSignal.timeout(body ? SEND_TIMEOUT_MS : TIMEOUT_MS),
  });
  if (!response.ok) throw new Refused(response.status, await response.text());
  return response.headers.get("Content-Type").includes("json") ? response.json() : response.blob();
}

/** Runs `step` again and again, one at a time, and rests while the tab is hidden. */
export class Loop {
  #step;
  #pause;
  #timer;
  #running = false;
  #busy = false;
  #again = false;

  constructor(step, pauseMs) {
    this.#step = step;
    this.#pause = pauseMs;
    document.addEventListener("visibilitychange", () => this.now());
  }

  start() {
    this.#running = true;
    this.now();
  }

  stop() {
    this.#running = false;
  }

  async now() {
    clearTimeout(this.#timer);
    this.#again = this.#busy;
    if (this.#busy || !this.#running || document.hidden) return;
    this.#busy = true;
    try {
      await this.#step();
    } finally {
      this.#busy = false;
      this.#timer = setTimeout(() => this.now(), this.#again ? 0 : this.#pause);
    }
  }
}
