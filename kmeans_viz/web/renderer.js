// The canvas backend: decodes the frames that encoding.py produces, and draws their five types of mark.

export const MIN_TEXT_SIZE = 10; // CSS pixels, on any screen
const MAX_CACHED_PIXELS = 4e6;
const MIN_CACHED_PIXELS_PER_IMAGE = 64 * 64;
const FIRST_RUN_CODE = "#".charCodeAt(0);

const bitmapCache = new Map(); // from encoded pixels to [light bitmap, dark bitmap]
let cachedPixelCount = 0;

// Rebuilds display lists from one FrameEncoder's frames. A display list stays valid after its parts are dropped.
export class FrameDecoder {
  #parts = new Map();

  // Returns {size, background, isTransparent, font, unitsPerPoint, panels: [{name, box, isClipped, layers}]}.
  decodeFrame({ page: pageId, layers: layerIds, add = {}, drop = [] }) {
    const parts = this.#parts;
    for (const [id, part] of Object.entries(add)) {
      parts.set(Number(id), part[0] === "rows" ? expandRows(part, parts) : part);
      if (part[0] === "image") part.at(-1).base = parts.get(part.at(-1).baseId)?.at(-1);
    }
    // A layer is the same array in every frame that has it.
    const getMarks = (markIds) => (markIds.marks ??= markIds.map((markId) => parts.get(markId)));
    const layers = layerIds.map((layerId) => getMarks(parts.get(layerId)));
    const page = parts.get(pageId);
    for (const id of drop) parts.delete(id);
    return { ...page, panels: page.panels.map((panel) => ({ ...panel, layers: layers.splice(0, panel.layerCount) })) };
  }
}

// Returns the markers that a "rows" part refers to. `parts` has its style and its table of positions.
function expandRows([, styleId, tableId, differences], parts) {
  const [[style], [, table]] = [parts.get(styleId), parts.get(tableId)];
  let row = 0;
  return [...style, differences.flatMap((difference) => [table[2 * (row += difference)], table[2 * row + 1]])];
}

// Draws a display list centered in a canvas of any CSS size, at device resolution, and redraws it after a resize.
export class CanvasRenderer {
  #lastArguments;

  // Text below `minTextSize` pixels is drawn at that height, in the width that the layout gave it.
  constructor(canvas, minTextSize = 0) {
    Object.assign(this, { canvas, minTextSize, context: canvas.getContext("2d") });
    this.observer = new ResizeObserver(() => this.#lastArguments && this.render(...this.#lastArguments));
    // This box also reports a change of pixel density, but Safari lacks it.
    const hasDevicePixelBox = "devicePixelContentBoxSize" in ResizeObserverEntry.prototype;
    this.observer.observe(canvas, { box: hasDevicePixelBox ? "device-pixel-content-box" : "content-box" });
  }

  // `crop` is the visible part of the page: [left, top, width, height].
  render(display, dark = false, crop = [0, 0, ...display.size]) {
    this.#lastArguments = [display, dark, crop];
    const { canvas, context } = this;
    const width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (!width || !height) return;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const [zoom, left, top] = fitCrop(crop, width, height);
    context.fillStyle = display.background[Number(dark)];
    context[display.isTransparent ? "clearRect" : "fillRect"](0, 0, width, height);
    const origin = [left, top].map(Math.round);
    const renderer = new MarkRenderer(context, display, Number(dark), zoom, ...origin, this.minTextSize * devicePixelRatio);
    for (const panel of display.panels) renderer.drawPanel(panel);
  }

  // Returns the [x, y] of a pointer event, in points from the page's top left.
  getPagePosition({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    const [zoom, left, top] = fitCrop(this.#lastArguments[2], box.width, box.height);
    return [(clientX - box.left - left) / zoom, (clientY - box.top - top) / zoom];
  }

  close() {
    this.observer.disconnect();
  }
}

// Returns the [zoom, left, top] of the page that center a crop in the target size.
function fitCrop([left, top, width, height], targetWidth, targetHeight) {
  const zoom = Math.min(targetWidth / width, targetHeight / height);
  return [zoom, (targetWidth - zoom * width) / 2 - zoom * left, (targetHeight - zoom * height) / 2 - zoom * top];
}

// Draws one panel in canvas pixels. The parameters of each mark's method are in the order that encoding.py gives.
// A color is [light, dark], and `scheme` is the index to use.
class MarkRenderer {
  #methods = {
    line: this.#drawLine,
    markers: this.#drawMarkers,
    polygons: this.#drawPolygons,
    image: this.#drawImage,
    text: this.#drawText,
  };

  constructor(context, { font, unitsPerPoint }, scheme, zoom, left, top, minTextSize) {
    Object.assign(this, { context, unitsPerPoint, scheme, zoom, minTextSize });
    this.fontFamily = `${JSON.stringify(font)}, Verdana, sans-serif`;
    this.toX = (coordinate) => left + (coordinate * zoom) / unitsPerPoint;
    this.toY = (coordinate) => top + (coordinate * zoom) / unitsPerPoint;
  }

  drawPanel({ box, isClipped, layers }) {
    const { context, unitsPerPoint, toX, toY } = this;
    context.save();
    context.lineJoin = "round";
    if (isClipped) {
      const [left, right] = [box[0], box[0] + box[2]].map((x) => Math.round(toX(x * unitsPerPoint)));
      const [top, bottom] = [box[1], box[1] + box[3]].map((y) => Math.round(toY(y * unitsPerPoint)));
      context.beginPath();
      context.rect(left, top, right - left, bottom - top);
      context.clip();
    }
    for (const [type, ...parameters] of layers.flat()) this.#methods[type].apply(this, parameters);
    context.restore();
  }

  #drawLine(color, width, dashes, alpha, coordinates) {
    const { context, zoom, toX, toY } = this;
    // Thin horizontal and vertical lines are snapped to whole pixels, or they would blur.
    const shouldSnap = width <= 1 && isAxisAligned(coordinates);
    const pixelWidth = shouldSnap ? Math.max(Math.round(width * zoom), 1) : width * zoom;
    const snapPixel = (value) => (shouldSnap ? Math.round(value - pixelWidth / 2) + pixelWidth / 2 : value);
    context.save();
    context.beginPath();
    for (let i = 0; i < coordinates.length; i += 2) {
      if (coordinates[i] === null) continue;
      const command = i && coordinates[i - 2] !== null ? "lineTo" : "moveTo";
      context[command](snapPixel(toX(coordinates[i])), snapPixel(toY(coordinates[i + 1])));
    }
    context.globalAlpha = alpha * Math.min((width * zoom) / pixelWidth, 1);
    context.strokeStyle = color[this.scheme];
    context.lineWidth = pixelWidth;
    context.lineCap = dashes.length ? "butt" : "round";
    context.setLineDash(dashes.map((length) => length * width * zoom));
    context.stroke();
    context.restore();
  }

  #drawMarkers(radius, face, edge, edgeWidth, outline, coordinates) {
    const { context, toX, toY } = this;
    const pixelRadius = radius * this.zoom;
    this.#setColors(face, edge, edgeWidth);
    for (let i = 0; i < coordinates.length; i += 2) {
      if (coordinates[i] === null) continue;
      const [x, y] = [toX(coordinates[i]), toY(coordinates[i + 1])];
      context.beginPath();
      if (outline) {
        for (let j = 0; j < outline.length; j += 2) {
          context.lineTo(x + pixelRadius * outline[j], y - pixelRadius * outline[j + 1]);
        }
      } else {
        context.arc(x, y, pixelRadius, 0, 2 * Math.PI);
      }
      context.closePath();
      if (face) context.fill();
      if (edge) context.stroke();
    }
  }

  #drawPolygons(color, edge, edgeWidth, alpha, vertexCounts, coordinates) {
    const { context, toX, toY } = this;
    this.#setColors(color, edge, edgeWidth);
    context.beginPath();
    let i = 0;
    for (const vertexCount of vertexCounts) {
      for (let vertex = 0; vertex < vertexCount; vertex++, i += 2) {
        context[vertex ? "lineTo" : "moveTo"](toX(coordinates[i]), toY(coordinates[i + 1]));
      }
      context.closePath();
    }
    context.globalAlpha = alpha;
    context.fill();
    context.globalAlpha = 1;
    if (edge) context.stroke();
  }

  #drawImage(colors, shape, [left, bottom, right, top], pixels) {
    const { context, scheme, toX, toY } = this;
    if (!bitmapCache.has(pixels)) {
      cachedPixelCount += Math.max(shape[0] * shape[1], MIN_CACHED_PIXELS_PER_IMAGE);
      if (cachedPixelCount > MAX_CACHED_PIXELS) {
        bitmapCache.clear();
        cachedPixelCount = 0;
      }
      bitmapCache.set(pixels, []);
    }
    const hexColors = colors.map((color) => color[scheme]);
    const bitmap = (bitmapCache.get(pixels)[scheme] ??= createBitmap(hexColors, shape, pixels));
    context.save();
    context.setTransform(toX(right) - toX(left), 0, 0, toY(top) - toY(bottom), toX(left), toY(bottom));
    // Smooth only when downscaling, where nearest-neighbor sampling would lose pixels.
    context.imageSmoothingEnabled = Math.abs(toX(right) - toX(left)) < bitmap.width;
    context.drawImage(bitmap, 0, 0, 1, 1);
    context.restore();
  }

  #drawText(text, size, color, width, align, bold, offsetX, offsetY, rotated, [x, y]) {
    const { context, zoom } = this;
    context.font = `${bold ? "bold " : ""}${Math.max(size * zoom, this.minTextSize)}px ${this.fontFamily}`;
    context.fillStyle = color[this.scheme];
    context.textAlign = align;
    context.direction = "ltr"; // the default is inherited from the embedding page
    context.translate(this.toX(x) + offsetX * zoom, this.toY(y) + offsetY * zoom);
    if (rotated) context.rotate(-Math.PI / 2);
    context.fillText(text, 0, 0, width * zoom + 0.5);
    context.resetTransform();
  }

  #setColors(face, edge, edgeWidth) {
    if (face) this.context.fillStyle = face[this.scheme];
    if (edge) Object.assign(this.context, { strokeStyle: edge[this.scheme], lineWidth: edgeWidth * this.zoom });
  }
}

function isAxisAligned(coordinates) {
  for (let i = 2; i < coordinates.length; i += 2) {
    const isSegment = coordinates[i] !== null && coordinates[i - 2] !== null;
    if (isSegment && coordinates[i] !== coordinates[i - 2] && coordinates[i + 1] !== coordinates[i - 1]) return false;
  }
  return true;
}

// Returns a canvas of the image, bottom row first. This inverts `_encode_pixels` in encoding.py.
function createBitmap(hexColors, [height, width], pixels) {
  const values = new Uint16Array(width * height * (hexColors.length ? 1 : 4));
  for (let delta = pixels; delta; delta = delta.base) {
    for (let i = 0, offset = 0; i < delta.runs.length; i++) {
      const code = delta.runs.charCodeAt(i) - FIRST_RUN_CODE;
      if (code & 1) offset += code >> 1;
      else values[offset++] ^= code >> 1;
    }
  }
  const { buffer } = hexColors.length ? decodeIndexedPixels(values, hexColors) : decodeRgbaPixels(values);
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(buffer), width), 0, 0);
  return canvas;
}

function decodeIndexedPixels(indices, hexColors) {
  const bytes = hexColors.flatMap((color) => [...color.match(/\w\w/g).map((pair) => parseInt(pair, 16)), 255]);
  const palette = new Uint32Array(Uint8Array.from([0, 0, 0, 0, ...bytes]).buffer);
  return new Uint32Array(indices).map((index) => palette[index]);
}

function decodeRgbaPixels(deltas) {
  const bytes = new Uint8Array(deltas.length);
  for (let channel = 0, i = 0; channel < 4; channel++) {
    for (let offset = channel, value = 0; offset < bytes.length; offset += 4, i++) {
      bytes[offset] = value += (deltas[i] >> 1) ^ -(deltas[i] & 1);
    }
  }
  // Add green back to red and blue.
  for (let offset = 0; offset < bytes.length; offset += 2) bytes[offset] += bytes[offset - (offset % 4) + 1];
  return bytes;
}
