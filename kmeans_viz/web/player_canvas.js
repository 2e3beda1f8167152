// The player's canvas: a frame in the layout that best fits its size, and the users' guesses over it.

import { chooseLayout, transformMarks } from "./layouts.js";
import { CanvasRenderer, MIN_TEXT_SIZE } from "./renderer.js";

const ANSWER_CLEARANCE = 17; // points between the answer and the line from a guess

export class PlayerCanvas {
  #guesses = new Map(); // from a question to [x, y] pairs in the original layout's encoded coordinates

  constructor(canvas, layouts) {
    Object.assign(this, { canvas, layouts, renderer: new CanvasRenderer(canvas, MIN_TEXT_SIZE) });
    new ResizeObserver(() => this.#render()).observe(canvas);
  }

  showFrame(frame, dark, question, isAnswered) {
    Object.assign(this, { frame, dark, question, isAnswered });
    this.#render();
  }

  clearGuesses(question) {
    this.#guesses.delete(question);
  }

  addGuess(event) {
    const { question, display, questionPanelIndex } = this;
    if (questionPanelIndex < 0) return;
    const [left, top, width, height] = display.panels[questionPanelIndex].box;
    const [x, y] = this.renderer.getPagePosition(event);
    if (x < left || x > left + width || y < top || y > top + height) return;
    const { transform } = this.layout.sources[questionPanelIndex];
    const guess = [x, y].map((value, axis) => (value * display.unitsPerPoint - transform[axis][1]) / transform[axis][0]);
    this.#guesses.set(question, [...(this.#guesses.get(question) ?? []), guess]);
    this.#render();
  }

  #render() {
    if (!this.frame) return;
    const layout = (this.layout = chooseLayout(this.layouts, this.canvas.clientWidth, this.canvas.clientHeight));
    const display = (this.display = layout.getDisplay(this.frame));
    this.questionPanelIndex = layout.sources.findIndex((source) => source && source.panelIndex === this.question?.panelIndex);
    const panels = display.panels.map((panel, index) => {
      if (index !== this.questionPanelIndex) return panel;
      return { ...panel, layers: [...panel.layers, transformMarks(this.#buildGuessMarks(), layout.sources[index].transform)] };
    });
    this.renderer.render({ ...display, panels }, this.dark, layout.crop);
  }

  #buildGuessMarks() {
    const { guessStyles, errorStyle, answer } = this.question;
    const guesses = this.#guesses.get(this.question) ?? [];
    const errorLines = (this.isAnswered ? guesses : []).map(([x, y]) => {
      const [dx, dy] = [x - answer[0], y - answer[1]];
      const fraction = Math.min((ANSWER_CLEARANCE * this.display.unitsPerPoint) / Math.hypot(dx, dy), 1);
      return [...errorStyle, [x, y, answer[0] + fraction * dx, answer[1] + fraction * dy]];
    });
    return [...errorLines, ...guessStyles.map((style) => [...style, guesses.flat()])];
  }
}
