// The player's custom element, controls and text. recording.py supplies every frame and every string.

import { watchColorScheme } from "./color_scheme.js";
import { decodeLayouts } from "./layouts.js";
import { Playback } from "./playback.js";
import { PlayerCanvas } from "./player_canvas.js";
import { TablePane } from "./table_pane.js";

const MIN_TICK_SPACING = 40; // pixels
const TICK_INTERVALS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]; // iterations
const TEXT_FITS = [1, 0.92, 0.84, 0.76, 0.68]; // factors of the font size
const CONTROL_KEYS = ["enter", "arrowup", "arrowdown"];
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

// `ui` holds the elements of player.html by id.
class Player {
  dark = false;

  constructor(ui, recording, isWholePage) {
    const { steps, labels } = recording;
    Object.assign(this, { ui, recording, isWholePage, steps, labels });
    this.canvas = new PlayerCanvas(ui.canvas, decodeLayouts(recording.layouts, steps.flatMap((step) => step.frames)));
    this.tablePane = new TablePane(ui.table);
    this.playback = new Playback(steps, () => this.render());
    this.initializeElements();
    this.reserveTextHeight();
    this.addListeners();
    this.selectSpeed(0);
    // A notebook output may open on its result. A whole page always opens on the first step.
    this.playback.seekStep(isWholePage ? 0 : recording.initialStep);
  }

  initializeElements() {
    const { ui, recording, labels, steps } = this;
    const { style, classList } = ui.player;
    const [original, portrait = original] = recording.layouts;
    for (const [name, { crop }] of Object.entries({ original, portrait })) {
      style.setProperty(`--${name}-aspect`, crop[2] / crop[3]);
    }
    style.setProperty("--width", recording.width);
    style.setProperty("--text-size", recording.textSize);
    style.setProperty("--position-length", steps.at(-1).position.length);
    if (recording.font) ui.frame.style.fontFamily = `${JSON.stringify(recording.font)}, system-ui, sans-serif`;
    classList.toggle("fixed-height", this.isWholePage);
    classList.toggle("transparent", steps[0].frames[0].display.isTransparent);
    ui.player.ariaLabel = recording.name;
    ui.canvas.ariaLabel = recording.alt;
    for (const id of ["back", "scrubber", "predict", "fullscreen", "table"]) ui[id].ariaLabel = labels[id];
    for (const id of ["back", "forward", "play", "predict", "fullscreen"]) ui[id].title = labels[`${id}Hint`];
    ui.tableSwitch.ariaLabel = ui.tableSwitch.title = labels.table;
    ui.predict.lastElementChild.textContent = labels.predict;
    ui.title.textContent = recording.title;
    ui.notes.textContent = recording.notes;
    ui.scrubber.max = steps.length - 1;
    ui.table.hidden = ui.tableSwitch.hidden = !steps.some((step) => step.table);
    classList.toggle("has-table", !ui.table.hidden);
    ui.predict.hidden = steps.length < 2;
    ui.fullscreen.hidden = !document.fullscreenEnabled;
  }

  // Stacks invisible copies of the longest texts under the visible one, so that the canvas does not move.
  reserveTextHeight() {
    const { ui, recording } = this;
    const findLongest = (measure) => recording.texts.toSorted((a, b) => measure(b) - measure(a)).slice(0, 4);
    const longestTexts = findLongest((text) => text.join().length);
    const longestHeadings = findLongest(([headline, , counter]) => (headline + counter).length);
    for (const text of [...longestTexts, ...longestHeadings]) {
      const copy = ui.text.cloneNode(true);
      for (const element of [copy, ...copy.querySelectorAll("[id]")]) element.removeAttribute("id");
      setFrameText(copy, text);
      ui.text.after(copy);
    }
    ui.text.ariaLive = "polite";
  }

  addListeners() {
    const { ui, playback } = this;
    ui.back.onclick = () => playback.stepBack();
    ui.forward.onclick = () => playback.stepForward();
    ui.play.onclick = () => playback.togglePlaying();
    ui.predict.onclick = () => playback.togglePredicting();
    ui.tableSwitch.onclick = () => (ui.tableSwitch.ariaChecked = ui.player.classList.toggle("shows-table"));
    ui.speed.onclick = () => this.selectSpeed(this.speedIndex + 1);
    ui.fullscreen.onclick = () => this.toggleFullscreen();
    ui.scrubber.oninput = () => playback.seekStep(ui.scrubber.valueAsNumber);
    ui.canvas.onclick = (event) => playback.isAsking && this.canvas.question && this.canvas.addGuess(event);
    // A click focuses the player and not the button, so that the space bar does not press that button again.
    ui.player.onmousedown = (event) => {
      if (!event.target.closest("button, canvas")) return;
      event.preventDefault();
      ui.player.focus({ preventScroll: true });
    };
    ui.player.onfullscreenchange = () =>
      ui.player.classList.toggle("fixed-height", this.isWholePage || ui.player.matches(":fullscreen"));
    (this.isWholePage ? window : ui.player).addEventListener("keydown", (event) => this.handleKey(event));
    new ResizeObserver(() => this.renderTicks()).observe(ui.timeline);
    new ResizeObserver(() => this.fitText()).observe(ui.player);
  }

  handleKey(event) {
    const { ui, playback } = this;
    const key = event.key.toLowerCase();
    const action = {
      arrowleft: ui.back.onclick,
      pageup: ui.back.onclick,
      arrowright: ui.forward.onclick,
      pagedown: ui.forward.onclick,
      home: () => playback.seekStep(0),
      end: () => playback.seekStep(playback.lastStepIndex),
      " ": ui.play.onclick,
      p: ui.predict.onclick,
      f: ui.fullscreen.onclick,
    }[key];
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    if (!action) {
      // JupyterLab would take these keys from the focused button, scrubber or table.
      if (CONTROL_KEYS.includes(key) && event.composedPath()[0].matches("button, input, #table")) event.stopPropagation();
      return;
    }
    // Past either end, a presentation remote's keys go to the slides that embed the player.
    if ((key === "pagedown" && playback.isAtEnd) || (key === "pageup" && ui.back.ariaDisabled === "true")) {
      if (this.isWholePage) parent.focus();
      return;
    }
    event.stopPropagation();
    if (key === " " && event.composedPath()[0].localName === "button") return;
    event.preventDefault();
    action();
  }

  setDark(dark) {
    this.dark = dark;
    // A browser paints an iframe opaque if its color scheme differs from that of the embedding page.
    if (this.isWholePage && parent !== window) {
      document.documentElement.style.colorScheme = frameElement ? getComputedStyle(frameElement).colorScheme.replace("normal", "light") : dark ? "dark" : "light";
    }
    for (const [name, color] of Object.entries(this.recording.colors)) {
      this.ui.player.style.setProperty(`--${name}`, color[Number(dark)]);
    }
    this.render();
  }

  selectSpeed(index) {
    const { speeds } = this.recording;
    this.speedIndex = index % speeds.length;
    [this.playback.speed, this.ui.speed.textContent, this.ui.speed.ariaLabel] = speeds[this.speedIndex];
    this.ui.speed.title = this.ui.speed.ariaLabel;
  }

  toggleFullscreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else if (document.fullscreenEnabled) this.ui.player.requestFullscreen();
  }

  render() {
    const { ui, playback, labels, steps } = this;
    const { stepIndex, frames, frameIndex, isAsking, isPredicting } = playback;
    const isPlaying = playback.isPlaying || playback.isMoving;
    const frame = frames.slice(frameIndex).find(({ isKeyframe }) => isKeyframe || !reducedMotion.matches);
    const { question } = steps[isAsking ? stepIndex + 1 : stepIndex];
    if (isAsking && !this.wasAsking) this.canvas.clearGuesses(question);
    this.wasAsking = isAsking;
    const prompt = question ? [question.text, labels.clickPrompt, ""] : [labels.defaultQuestion, labels.guessPrompt, ""];
    const text = isAsking ? prompt : this.recording.texts[frame.textIndex];
    if (text !== this.renderedText) {
      setFrameText(ui.text, (this.renderedText = text));
      this.fitText();
    }
    ui.canvas.classList.toggle("guessing", isAsking && Boolean(question));
    setText(ui.next, isAsking ? labels.show : labels.next);
    ui.forward.ariaLabel = isAsking ? labels.show : labels.forward;
    ui.forward.ariaDisabled = playback.isAtEnd;
    ui.back.ariaDisabled = stepIndex === 0 && !isAsking;
    ui.play.ariaLabel = isPlaying ? labels.pause : labels.play;
    ui.play.classList.toggle("playing", isPlaying);
    ui.predict.ariaChecked = isPredicting;
    if (stepIndex !== this.renderedStepIndex) this.renderStep(stepIndex);
    ui.table.classList.toggle("concealed", !frame.hasTable);
    this.canvas.showFrame(frame, this.dark, isPredicting ? question : null, !isAsking && playback.isAtStepEnd);
  }

  // Shrinks the text until the player needs no scrolling.
  fitText() {
    const { player } = this.ui;
    for (const factor of TEXT_FITS) {
      player.style.setProperty("--text-fit", factor);
      if (player.scrollHeight <= player.clientHeight + 1) break;
    }
  }

  renderStep(stepIndex) {
    const { ui } = this;
    const { position, table } = this.steps[stepIndex];
    this.renderedStepIndex = ui.scrubber.value = stepIndex;
    ui.position.textContent = ui.scrubber.ariaValueText = position;
    ui.ticks.style.setProperty("--progress", this.formatPercent(stepIndex));
    // In a notebook the table's pane never shrinks, so that the content below it does not move.
    if (!ui.player.matches(".fixed-height")) ui.table.style.setProperty("--min-height", `${ui.table.offsetHeight}px`);
    this.tablePane.showTable(table);
  }

  // Labels the first step of each iteration, or of every 2nd, 5th, 10th... iteration if the labels would overlap.
  renderTicks() {
    const { steps, ui } = this;
    const getIteration = (index) => steps[index]?.iteration[0];
    const starts = [...steps.keys()].filter((i) => getIteration(i) && getIteration(i) !== getIteration(i - 1));
    const width = (ui.timeline.clientWidth * (steps.length - (starts[0] ?? 0))) / steps.length;
    const interval = TICK_INTERVALS.find((count) => (count * width) / starts.length >= MIN_TICK_SPACING);
    ui.ticks.replaceChildren();
    for (const index of starts.filter((start) => getIteration(start) % interval === 0)) {
      const tick = ui.ticks.appendChild(document.createElement("span"));
      tick.textContent = steps[index].iteration[1];
      tick.style.left = this.formatPercent(index);
      if (tick.getBoundingClientRect().right > ui.timeline.getBoundingClientRect().right) tick.remove();
    }
  }

  formatPercent(stepIndex) {
    return `${(100 * stepIndex) / (this.playback.lastStepIndex || 1)}%`;
  }
}

function setFrameText(container, [headline, caption, counter]) {
  for (const [name, text] of Object.entries({ headline, caption, counter })) {
    setText(container.querySelector(`.${name}`), text);
  }
}

// A screen reader would announce unchanged text again if it were assigned again.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// The element displays its child, the poster image, until its shadow root is attached.
function defineElement(name, template) {
  if (!("DecompressionStream" in window) || customElements.get(name)) return;
  customElements.define(
    name,
    class extends HTMLElement {
      async connectedCallback() {
        this.playerPromise ??= this.createPlayer();
        const player = await this.playerPromise;
        this.stopWatching?.();
        this.stopWatching = this.isConnected ? watchColorScheme(this, (dark) => player.setDark(dark)) : undefined;
      }

      disconnectedCallback() {
        this.stopWatching?.();
        this.playerPromise.then(({ playback }) => !this.isConnected && playback.seekStep(playback.stepIndex));
      }

      async createPlayer() {
        this.style.opacity = 0; // the poster would reveal the result
        try {
          const bytes = Uint8Array.from(atob(this.dataset.recording), (character) => character.charCodeAt(0));
          const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
          const recording = await new Response(stream).json();
          const content = document.createRange().createContextualFragment(template);
          const ui = Object.fromEntries([...content.querySelectorAll("[id]")].map((element) => [element.id, element]));
          this.attachShadow({ mode: "open" }).append(content);
          return new Player(ui, recording, "wholePage" in this.dataset);
        } finally {
          this.style.removeProperty("opacity");
        }
      }
    },
  );
}
