// The layouts that layouts.py records: which one suits a canvas, and what it displays during a motion.

import { FrameDecoder } from "./renderer.js";

const MIN_LEGIBLE_TEXT_SIZE = 9; // pixels; the renderer can enlarge such text to its minimum without crowding it
const MIN_AREA_GAIN = 1.15; // the factor by which the portrait layout must be larger than the original

// `frames` are all the frames in order. Each gets its original `display`, and the indices of the keyframes around it.
export function decodeLayouts(layouts, frames) {
  const decodeFrames = (encodedFrames) => {
    const decoder = new FrameDecoder();
    return encodedFrames.map((frame) => decoder.decodeFrame(frame));
  };
  const keyframes = [];
  for (const [index, display] of decodeFrames(frames).entries()) {
    Object.assign(frames[index], { display, before: Math.max(keyframes.length - 1, 0), after: keyframes.length });
    if (frames[index].isKeyframe) keyframes.push(display);
  }
  return layouts.map((layout) => new Layout(layout, layout.keyframes && decodeFrames(layout.keyframes), keyframes));
}

// Returns the original or the portrait layout if one is legible at this size, and otherwise the most legible layout.
export function chooseLayout(layouts, width, height) {
  const getZoom = ({ crop }) => Math.min(width / crop[2], height / crop[3]);
  const getTextSize = (layout) => getZoom(layout) * (layout.textSize ?? Infinity);
  const getArea = (layout) => getZoom(layout) ** 2 * layout.crop[2] * layout.crop[3];
  const [first, second] = layouts.slice(0, 2).filter((layout) => getTextSize(layout) >= MIN_LEGIBLE_TEXT_SIZE);
  if (second && getArea(second) > MIN_AREA_GAIN * getArea(first)) return second;
  return first ?? layouts.toSorted((a, b) => getTextSize(b) - getTextSize(a))[0];
}

class Layout {
  constructor({ crop, textSize, sources }, keyframes, originalKeyframes) {
    Object.assign(this, { crop, textSize, sources, keyframes, originalKeyframes });
  }

  // During a motion, a plot's moving layers come from the original layout. Others come from the keyframes around it.
  getDisplay({ display, isKeyframe, before, after }) {
    if (!this.keyframes) return display;
    const [start, end] = [this.keyframes[before], this.keyframes[after]];
    if (isKeyframe) return end;
    const panels = start.panels.map((panel, panelIndex) => {
      const source = this.sources[panelIndex];
      const layers = panel.layers.map((startLayer, layerIndex) => {
        const getLayer = ({ panels }) => source && panels[source.panelIndex].layers[source.layerIndices[layerIndex]];
        const layer = getLayer(display);
        if (!layer) return startLayer;
        if (layer === getLayer(this.originalKeyframes[after])) return end.panels[panelIndex].layers[layerIndex];
        if (layer === getLayer(this.originalKeyframes[before]) || !source.transform) return startLayer;
        return transformMarks(layer, source.transform);
      });
      return { ...panel, layers };
    });
    return { ...start, panels };
  }
}

// Moves marks by a [scale, offset] for x and for y. Their radii, widths and text sizes do not change.
export function transformMarks(marks, transform) {
  const transformCoordinate = (value, index) => value === null ? null : value * transform[index % 2][0] + transform[index % 2][1];
  return marks.map((mark) => {
    const index = mark[0] === "image" ? -2 : -1;
    return mark.with(index, mark.at(index).map(transformCoordinate));
  });
}
