// The front end of every widget, in a notebook or on a saved page. All frames and text come from Python's reports.

import { TablePane } from "../web/table_pane.js";
import { ControlGroup, appendElement, downloadText, setText } from "./controls.js";
import { Viewport } from "./viewport.js";

const NAVIGATION_KEYS = { ArrowLeft: "back", ArrowRight: "next", Home: "first", End: "last" };
const SIDEBAR_GROUPS = ["tools", "algorithm", "start", "data", "outcomes", "report", "board"];
const RESIZE_DEBOUNCE_MS = 120;
const MATHJAX_IGNORE = "tex2jax_ignore mathjax_ignore"; // otherwise a notebook typesets text between dollar signs

export class FrontEnd {
  state = {};
  isPlaying = false;
  #groups = new Map();
  #reportedSize;
  #playTimer;
  #resizeTimer;
  #abortController = new AbortController();

  // `post(event)` sends an event to Python, whose reports must be passed to `applyReport`.
  constructor(parent, post) {
    this.post = post;
    this.node = appendElement(parent, "div", "kv-app");
    const onColorScheme = (isDark) => this.node.classList.toggle("kv-dark", isDark);
    this.viewport = new Viewport(this.node, (event) => this.#pauseAndPost(event), onColorScheme);
    this.toolbar = appendElement(this.node, "div", "kv-bar");
    this.transport = new ControlGroup(this.toolbar, "transport", (_, name, value) => this.#handleTransport(name, value));
    this.sidebar = appendElement(this.node, "div", `kv-side ${MATHJAX_IGNORE}`);
    this.footer = appendElement(this.node, "div", "kv-footer");
    const messages = appendElement(this.footer, "div", `kv-messages ${MATHJAX_IGNORE}`);
    this.status = appendElement(messages, "div", "kv-status", { role: "alert" });
    this.note = appendElement(messages, "span", "kv-note", { role: "status" });
    this.footnotes = appendElement(messages, "div", "kv-aside");
    this.table = appendElement(this.node, "div", "kv-table", { tabIndex: 0 });
    appendElement(this.table, "div");
    this.tablePane = new TablePane(this.table);

    this.resizeObserver = new ResizeObserver(() => {
      clearTimeout(this.#resizeTimer);
      this.#resizeTimer = setTimeout(() => this.#reportSize(), RESIZE_DEBOUNCE_MS);
    });
    this.resizeObserver.observe(this.viewport.node);
    // These capture on the window, to take precedence over the notebook's own shortcuts.
    const listenerOptions = { capture: true, signal: this.#abortController.signal };
    addEventListener("keydown", (event) => this.#handleKeyDown(event), listenerOptions);
    addEventListener("click", (event) => this.#handleClick(event), listenerOptions);
  }

  // Requests a complete report, at step `index` if it is given.
  requestState(index) {
    this.#reportedSize = this.viewport.availableSize;
    this.post({ type: "hello", value: index, ...this.#reportedSize });
  }

  applyReport(report) {
    const { state } = report;
    Object.assign(this.state, state);
    this.viewport.playFrames(report);
    if ("pointer" in state) this.viewport.pointer = state.pointer;
    if ("pointer" in state || report.fresh) this.viewport.positionOverlays();
    if ("labels" in state) this.node.lang = state.labels.language;
    if ("alt" in state) this.viewport.surface.ariaLabel = state.alt;
    if ("size" in state) this.#setFixedSize(state.size);
    if ("note" in state) setText(this.note, state.note);
    if ("footnotes" in state) setText(this.footnotes, state.footnotes);
    if ("table" in state) this.#setTable(state.table);
    for (const group of state.groups ?? []) this.#getGroup(group.name).update(group);
    if ("index" in state || "last" in state || "labels" in state) this.#updateTransport();
    if (report.download) downloadText("points.csv", "text/csv", `\ufeff${report.download}`);

    clearTimeout(this.#playTimer);
    if (this.state.index === this.state.last) this.pause();
    if (this.isPlaying) this.#playTimer = setTimeout(() => this.#requestStep("next"), report.motion + report.hold);
  }

  // Shows why the controls do not respond. Without `text`, clears the warning.
  showWarning(text = "") {
    setText(this.status, text);
    this.node.classList.toggle("kv-warned", Boolean(text));
    if (text) this.pause();
  }

  play() {
    this.isPlaying = true;
    this.#updateTransport();
    this.#requestStep(this.state.index === this.state.last && !this.viewport.isHeld ? "first" : "next");
  }

  pause() {
    clearTimeout(this.#playTimer);
    if (!this.isPlaying) return;
    this.isPlaying = false;
    this.#updateTransport();
  }

  close() {
    this.pause();
    clearTimeout(this.#resizeTimer);
    this.#abortController.abort();
    this.resizeObserver.disconnect();
    this.viewport.close();
  }

  // The enclosing widget, which in a notebook may also contain an ipywidgets slider.
  get #widgetNode() {
    return this.node.closest(".kv-widget");
  }

  // A motion that was held is played again, so that its step is not skipped.
  #requestStep(value) {
    if (value === "next" && this.viewport.isHeld) this.post({ type: "go", value: "back" });
    this.post({ type: "go", value });
  }

  #pauseAndPost(event) {
    this.pause();
    this.post(event);
  }

  #handleTransport(name, value) {
    if (name === "play") return this.isPlaying ? this.pause() : this.play();
    this.pause();
    this.#requestStep(name === "step" ? value : name);
  }

  #holdOrPlay() {
    if (this.viewport.holdMotion()) this.pause();
    else this.#handleTransport("play");
  }

  #updateTransport() {
    const { labels, index, last } = this.state;
    const disabled = !last;
    const createButton = (name, icon = name) => ({ kind: "button", name, icon, label: labels[icon], disabled });
    const options = Array.from({ length: last + 1 }, (_, step) => [step, String(step)]);
    this.transport.update({
      controls: [
        createButton("play", this.isPlaying ? "pause" : "play"),
        createButton("back"),
        createButton("next"),
        createButton("last"),
        { kind: "slider", name: "step", label: labels.step, value: index, options, disabled },
      ],
    });
  }

  // Returns the control group `name`, creating it on first use.
  #getGroup(name) {
    if (!this.#groups.has(name)) {
      const parent = SIDEBAR_GROUPS.includes(name) ? this.sidebar : name === "history" ? this.toolbar : this.footer;
      const onInput = (type, controlName, value) => this.#pauseAndPost({ type, name: controlName, value });
      this.#groups.set(name, new ControlGroup(parent, name, onInput));
      this.node.classList.toggle("kv-playground", this.sidebar.hasChildNodes());
    }
    return this.#groups.get(name);
  }

  // `size` is [width, height] in pixels, or null to fill the available space.
  #setFixedSize(size) {
    this.node.classList.toggle("kv-sized", Boolean(size));
    this.node.style.setProperty("--kv-width", size?.[0] ?? "");
    this.node.style.setProperty("--kv-height", size?.[1] ?? "");
  }

  #reportSize() {
    const size = this.viewport.availableSize;
    if (!size.x || (size.x === this.#reportedSize?.x && size.y === this.#reportedSize?.y)) return;
    this.#reportedSize = size;
    this.post({ type: "resize", ...size });
  }

  // The container never shrinks, so that stepping back does not shift the page.
  #setTable(html) {
    this.table.style.minHeight = `${this.table.offsetHeight}px`;
    if (html) this.node.classList.add("kv-has-table");
    this.tablePane.showTable(html);
  }

  // Moves the focus from a clicked control to the canvas, so that Space does not activate that control again.
  #handleClick({ target, detail }) {
    if (!detail || !this.#widgetNode?.contains(target) || !target.closest("button, label")) return;
    const focusSurface = () => this.viewport.surface.focus({ preventScroll: true });
    focusSurface(); // immediately, because a key event can precede any timer
    setTimeout(focusSurface); // and again, because a label then focuses its own control
  }

  #handleKeyDown(event) {
    const { target, key, altKey, shiftKey } = event;
    const isInWidget = this.#widgetNode?.contains(target) || target.matches?.(".kv-page");
    if (!isInWidget || altKey || target.isContentEditable) return;
    const consumesSpace = target.matches("button, select, [type=checkbox]");
    const consumesArrows = target.matches("select, [type=range], .kv-native-slider *");
    if (event.ctrlKey || event.metaKey) {
      const command = { z: shiftKey ? "redo" : "undo", y: "redo" }[key.toLowerCase()];
      if (!command || !this.#groups.has("history")) return;
      this.#pauseAndPost({ type: "set", name: command });
    } else if (shiftKey) return;
    else if (key === "Escape") this.post({ type: "escape" });
    else if (key === " " && !consumesSpace) this.#holdOrPlay();
    else if (key in NAVIGATION_KEYS && !consumesArrows) this.#handleTransport(NAVIGATION_KEYS[key]);
    // JupyterLab would take a focused control's own keys, such as arrows, Enter and letters, for its shortcuts.
    else if (this.node.contains(target) && target.matches("button, select, input, .kv-table")) return event.stopPropagation();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
