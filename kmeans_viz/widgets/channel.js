// The queue of events for Python. Consecutive updates are coalesced, so a slow kernel never accumulates a backlog.

const MAX_FAST_LATENCY_MS = 120;
const RESPONSE_TIMEOUT_MS = 4000;
const MIN_MOVE_INTERVAL_MS = 12; // moves closer in time than this fall within one screen refresh
const MAX_QUEUED_MOVES = 3;
const COALESCED_TYPES = ["move", "resize", "slide"];

// A fast kernel may have two messages in flight: with only one, TCP delays each response by 40 ms.
export class EventChannel {
  #queue = [];
  #sendTimes = []; // of the messages in flight
  #isFast = true;
  #lastMoveTime = 0;
  #isThrottled = false;
  #responseTimer;

  // `send(events)` transmits a message, and `onTimeout` is called if its response is overdue. With `throttleMs`, a drag
  // is sent in batches at that interval, which helps where a message costs more than a frame, as in Jupyter.
  constructor(send, onTimeout, throttleMs = 0) {
    Object.assign(this, { send, onTimeout, throttleMs });
  }

  post(event) {
    const queue = this.#queue;
    const isCoalesced = COALESCED_TYPES.includes(event.type);
    const isSeek = event.type === "go" && typeof event.value === "number";
    const isSameKind = (other) => other?.type === event.type && other.name === event.name;
    const batchesMoves = event.type === "move" && this.throttleMs && this.#isFast;
    if (batchesMoves && performance.now() - this.#lastMoveTime > MIN_MOVE_INTERVAL_MS) {
      this.#lastMoveTime = performance.now();
      const isFull = queue.length >= MAX_QUEUED_MOVES && queue.slice(-MAX_QUEUED_MOVES).every(isSameKind);
      if (isFull) queue.splice(-MAX_QUEUED_MOVES, 1);
    } else if (isSameKind(queue.at(-1)) && (isSeek || isCoalesced)) queue.pop();
    queue.push(event);
    // A response can be lost with the connection, so a discrete event after the timeout retries.
    if (!isCoalesced && this.#latencyMs > RESPONSE_TIMEOUT_MS) this.#sendTimes = [];
    this.#flush();
  }

  // Records the response to the oldest message in flight.
  acknowledge() {
    this.#isFast = this.#latencyMs < MAX_FAST_LATENCY_MS;
    this.#sendTimes.shift();
    this.#resetResponseTimer();
    this.#flush();
  }

  close() {
    this.#queue = [];
    clearTimeout(this.#responseTimer);
  }

  // The age of the oldest message in flight.
  get #latencyMs() {
    return performance.now() - this.#sendTimes[0];
  }

  #flush() {
    if (this.#isThrottled || this.#sendTimes.length >= (this.#isFast ? 2 : 1) || !this.#queue.length) return;
    if (this.#sendTimes.push(performance.now()) === 1) this.#resetResponseTimer();
    if (this.throttleMs && this.#queue.at(-1).type === "move") {
      this.#isThrottled = true;
      setTimeout(() => {
        this.#isThrottled = false;
        this.#flush();
      }, this.throttleMs);
    }
    this.send(this.#queue.splice(0));
  }

  #resetResponseTimer() {
    clearTimeout(this.#responseTimer);
    if (this.#sendTimes.length) this.#responseTimer = setTimeout(this.onTimeout, RESPONSE_TIMEOUT_MS);
  }
}
