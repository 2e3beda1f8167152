// The player's state machine: which frame is current, and when the next is due.

// A step's frames are one or more ideas: motions, each of which ends in a keyframe. The last frame is the step itself.
export class Playback {
  stepIndex = 0;
  frameIndex = 0;
  speed = 1;
  isPlaying = false; // continuing through all the steps
  isMoving = false; // continuing to the next keyframe; false at a keyframe, and while a motion is held
  isPredicting = false;
  isAsking = false; // for a prediction of the next step, which stays hidden meanwhile
  #timer;

  constructor(steps, onChange) {
    Object.assign(this, { steps, onChange, lastStepIndex: steps.length - 1 });
  }

  get frames() {
    return this.steps[this.stepIndex].frames;
  }

  get frame() {
    return this.frames[this.frameIndex];
  }

  get isAtStepEnd() {
    return this.frameIndex === this.frames.length - 1;
  }

  get isAtEnd() {
    return this.isAtStepEnd && this.stepIndex === this.lastStepIndex;
  }

  seekStep(stepIndex) {
    this.#stopPlayback();
    this.stepIndex = Math.min(Math.max(stepIndex, 0), this.lastStepIndex);
    this.frameIndex = this.frames.length - 1;
    this.onChange();
  }

  stepBack() {
    this.seekStep(this.isAsking ? this.stepIndex : this.stepIndex - 1);
  }

  // Starts or resumes the motion into the next keyframe or, during a motion, skips to its keyframe.
  stepForward() {
    this.isPlaying = false;
    if (!this.isMoving) return this.#showFrame(this.#advanceFrame());
    while (!this.frame.isKeyframe) this.frameIndex++;
    this.#showFrame(true);
  }

  // Holds the current frame, even within a motion, or else plays from it.
  togglePlaying() {
    if (this.isPlaying || this.isMoving) {
      this.#stopPlayback();
      return this.onChange();
    }
    const shouldRestart = this.isAtEnd;
    if (shouldRestart) this.seekStep(0);
    this.isPlaying = true;
    this.#showFrame(shouldRestart || this.#advanceFrame());
  }

  togglePredicting() {
    this.isPredicting = !this.isPredicting;
    this.isAsking &&= this.isPredicting;
    this.onChange();
  }

  #stopPlayback() {
    clearTimeout(this.#timer);
    this.isPlaying = this.isMoving = this.isAsking = false;
  }

  // Returns false at the end, or if it stopped to ask for a prediction.
  #advanceFrame() {
    if (this.isAtEnd) return false;
    if (!this.isAtStepEnd) this.frameIndex++;
    else if ((this.isAsking = this.isPredicting && !this.isAsking)) return false;
    else [this.stepIndex, this.frameIndex] = [this.stepIndex + 1, 0];
    return true;
  }

  // Shows the frame that was due at `startTime`, and schedules the next. Late frames of a motion are skipped.
  #showFrame(hasAdvanced, startTime = performance.now()) {
    clearTimeout(this.#timer);
    const getEndTime = () => startTime + this.frame.durationMs / this.speed;
    while (!this.frame.isKeyframe && getEndTime() < performance.now()) {
      startTime = getEndTime();
      this.frameIndex++;
    }
    this.isPlaying &&= hasAdvanced && !this.isAtEnd;
    this.isMoving = !this.frame.isKeyframe;
    if (this.isPlaying || this.isMoving) {
      const nextTime = Math.max(getEndTime(), performance.now());
      this.#timer = setTimeout(() => this.#showFrame(this.#advanceFrame(), nextTime), nextTime - performance.now());
    }
    this.onChange();
  }
}
