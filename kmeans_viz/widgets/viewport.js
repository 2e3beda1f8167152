// The canvas of a widget: plays the frames that Python sends, and reports pointer events in page coordinates.

import { watchColorScheme } from "../web/color_scheme.js";
import { CanvasRenderer, FrameDecoder, MIN_TEXT_SIZE } from "../web/renderer.js";
import { appendElement } from "./controls.js";

const reducedMotionQuery = matchMedia("(prefers-reduced-motion: reduce)");

const toPercent = (length, total) => `${(100 * length) / total}%`;

export class Viewport {
  // From Python: `plane`, the box in which a press drags instead of scrolling; `handles`, which can be grabbed within
  // `reach`; `turns`, whether a drag rotates the view; and `brush`, the radius of the brush cursor.
  pointer = null;
  isHeld = false; // within a motion
  #decoder;
  #frames = [];
  #dragFrames = []; // untimed frames, shown one per screen refresh
  #startTime = 0;
  #durationMs = 0;
  #currentFrame;
  #frameRequest = 0;
  #activePointerId = null;
  #isDark;

  constructor(parent, post, onColorScheme) {
    this.node = appendElement(parent, "div", "kv-picture");
    this.surface = appendElement(this.node, "div", "kv-sheet", { tabIndex: 0, role: "img" });
    this.renderer = new CanvasRenderer(appendElement(this.surface, "canvas"), MIN_TEXT_SIZE);
    this.dragArea = appendElement(this.surface, "div", "kv-plane");
    this.brushCursor = appendElement(this.surface, "div", "kv-brush");
    this.stopWatching = watchColorScheme(this.node, (isDark) => {
      this.#isDark = isDark;
      onColorScheme(isDark);
      if (this.#currentFrame) this.#renderFrame(this.#currentFrame);
    });
    this.#addPointerListeners(post);
  }

  // In CSS pixels.
  get availableSize() {
    return { x: this.node.clientWidth, y: this.node.clientHeight };
  }

  // Plays `frames` over `motion` milliseconds or, if `motion` is 0, at one per screen refresh.
  playFrames({ fresh, frames, motion }) {
    this.isHeld = false;
    if (fresh) this.#decoder = new FrameDecoder();
    this.#frames = frames.map((frame) => this.#decoder.decodeFrame(frame));
    // During a drag, the last frame that is still pending from the previous report is kept.
    const pending = this.#activePointerId === null ? [] : this.#dragFrames.slice(-1);
    this.#dragFrames = motion ? [] : [...pending, ...this.#frames];
    this.#startTime = performance.now();
    this.#durationMs = reducedMotionQuery.matches ? 0 : motion;
    if (!this.#currentFrame) this.#renderFrame(this.#frames.at(-1));
    this.#frameRequest ||= requestAnimationFrame(this.#advanceFrame);
  }

  // Stops the current motion on the frame that is displayed. Returns false if there is no motion.
  holdMotion() {
    if (this.isHeld || this.#progress === 1) return false;
    cancelAnimationFrame(this.#frameRequest);
    this.#frameRequest = 0;
    return (this.isHeld = true);
  }

  // Positions the drag area and sizes the brush cursor according to `pointer`.
  positionOverlays() {
    const [pageWidth, pageHeight] = this.#frames.at(-1).size;
    const [left, top, width, height] = this.pointer?.plane ?? [0, 0, 0, 0];
    Object.assign(this.dragArea.style, {
      left: toPercent(left, pageWidth),
      top: toPercent(top, pageHeight),
      width: toPercent(width, pageWidth),
      height: toPercent(height, pageHeight),
    });
    this.brushCursor.style.width = toPercent(2 * (this.pointer?.brush ?? 0), pageWidth);
    this.brushCursor.hidden = !this.pointer?.brush;
  }

  close() {
    cancelAnimationFrame(this.#frameRequest);
    this.renderer.close();
    this.stopWatching();
  }

  // Of the current motion, from 0 to 1.
  get #progress() {
    return this.#durationMs ? Math.min((performance.now() - this.#startTime) / this.#durationMs, 1) : 1;
  }

  #advanceFrame = () => {
    const progress = this.#progress;
    const frame = this.#dragFrames.shift() ?? this.#frames[Math.floor(progress * (this.#frames.length - 1))];
    if (frame !== this.#currentFrame) this.#renderFrame(frame);
    this.#frameRequest = progress < 1 || this.#dragFrames.length ? requestAnimationFrame(this.#advanceFrame) : 0;
  };

  #renderFrame(frame) {
    this.#currentFrame = frame;
    this.node.style.setProperty("--kv-aspect", frame.size[0] / frame.size[1]);
    this.node.style.setProperty("--kv-background", frame.isTransparent ? "none" : frame.background[Number(this.#isDark)]);
    this.renderer.render(frame, this.#isDark);
  }

  #getPosition(event) {
    const [x, y] = this.renderer.getPagePosition(event);
    return { x, y };
  }

  #updateCursor({ x, y }) {
    const { pointer } = this;
    const [pageWidth, pageHeight] = this.#currentFrame.size;
    const isInReach = ([handleX, handleY]) => Math.hypot(handleX - x, handleY - y) <= pointer.reach;
    if (this.#activePointerId === null) {
      this.surface.classList.toggle("kv-grab", Boolean(pointer?.turns || pointer?.handles.some(isInReach)));
    }
    if (pointer?.brush) Object.assign(this.brushCursor.style, { left: toPercent(x, pageWidth), top: toPercent(y, pageHeight) });
  }

  #addPointerListeners(post) {
    const { surface } = this;
    surface.onpointerdown = (event) => {
      if (event.button !== 0 || this.#activePointerId !== null) return;
      const position = this.#getPosition(event);
      this.#updateCursor(position);
      this.#activePointerId = event.pointerId;
      surface.setPointerCapture(event.pointerId);
      surface.focus({ preventScroll: true });
      post({ type: "down", ...position, value: this.#progress });
    };
    surface.onpointermove = surface.onpointerup = (event) => {
      const position = this.#getPosition(event);
      this.#updateCursor(position);
      if (event.pointerId === this.#activePointerId && this.pointer) post({ type: "move", ...position });
    };
    // This follows both a release and a canceled touch, which has no position.
    surface.onlostpointercapture = (event) => {
      if (event.pointerId !== this.#activePointerId) return;
      this.#activePointerId = null;
      if (this.pointer) post({ type: "up" });
    };
    surface.ondblclick = (event) => this.pointer && post({ type: "double", ...this.#getPosition(event) });
  }
}
