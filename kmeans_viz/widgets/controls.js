// Builds controls from the descriptions that controller.py creates, and updates them in place to preserve focus.

// SVG paths in a 16 × 16 box. A segment of zero length draws a dot.
const ICONS = {
  play: "M5 3l8 5-8 5z",
  pause: "M5.5 3v10M10.5 3v10",
  back: "M10 3L5 8l5 5",
  next: "M6 3l5 5-5 5",
  last: "M4 3l5 5-5 5M12.5 3v10",
  undo: "M6 2.5L2.5 6 6 9.5M2.5 6H10a3.5 3.5 0 010 7H7",
  redo: "M10 2.5L13.5 6 10 9.5M13.5 6H6a3.5 3.5 0 000 7h3",
  download: "M8 2v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  centroids: "M8 3.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9M8 1v2M8 13v2M1 8h2M13 8h2M8 8h0",
  spray: "M3 5h.3M7 2.5h.3M11.5 4h.3M7.5 7h.3M3.5 10h.3M13 8.5h.3M9.5 11h.3M6 13.5h.3M12.5 13h.3",
  erase: "M6 13.5L2 9.5l7-7L14 7.5l-6 6zM5.5 6l5 5M8 13.5h6",
  outlier: "M2.5 10h.3M5.5 10.5h.3M3 13.5h.3M6 13.5h.3M12 2a2 2 0 100 4 2 2 0 000-4M8 8l1-1",
  inspect: "M7 2a4.5 4.5 0 100 9 4.5 4.5 0 000-9M10.5 10l3.5 4",
};

export function appendElement(parent, tag, className = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }, properties));
}

export function setText(node, text = "") {
  if (node.textContent !== text) node.textContent = text;
}

export function downloadText(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Each builder appends a control to `parent`, and returns its node and a function that applies a description.
// The control calls `emit(type, value)` when it is used.
const CONTROL_BUILDERS = {
  button(parent, emit) {
    const node = appendElement(parent, "button", "", { type: "button" });
    const icon = appendElement(node, "span");
    const detail = appendElement(node, "small");
    const label = appendElement(node, "span", "kv-label");
    const update = (control) => {
      if (control.icon !== node.dataset.icon) {
        icon.innerHTML = `<svg viewBox="0 0 16 16" aria-hidden="true"><path d="${ICONS[control.icon]}"/></svg>`;
        node.dataset.icon = control.icon;
      }
      setText(detail, control.detail);
      setText(label, control.label);
      node.title = control.tip || control.label;
      node.disabled = Boolean(control.disabled);
      node.ariaPressed = control.pressed ?? null;
      node.classList.toggle("kv-best", Boolean(control.best));
      node.onclick = () => emit("set", control.value);
    };
    return [node, update];
  },

  checkbox(parent, emit) {
    const node = appendElement(parent, "label");
    const input = appendElement(node, "input", "", { type: "checkbox", onchange: () => emit("set", input.checked) });
    const text = appendElement(node, "span");
    const update = ({ label, value, disabled }) => {
      setText(text, label);
      Object.assign(input, { checked: value, disabled });
    };
    return [node, update];
  },

  menu(parent, emit) {
    const node = appendElement(parent, "select", "", { onchange: () => emit("set", node.value) });
    let optionsKey;
    const update = ({ label, value, options, disabled }) => {
      if (optionsKey !== String(options)) node.replaceChildren(...options.map(([key, text]) => new Option(text, key)));
      optionsKey = String(options);
      Object.assign(node, { value, disabled, ariaLabel: label, title: label });
    };
    return [node, update];
  },

  slider(parent, emit) {
    const node = appendElement(parent, "label");
    const text = appendElement(node, "span");
    const input = appendElement(node, "input", "", { type: "range" });
    const readout = appendElement(node, "span", "", { ariaHidden: true });
    let isSliding = false;
    const update = ({ label, value, options, disabled = false }) => {
      const updateReadout = () => setText(readout, (input.ariaValueText = options[input.value][1]));
      setText(text, label);
      Object.assign(input, { max: options.length - 1, disabled });
      if (!isSliding) input.value = options.findIndex(([stop]) => stop === value); // during a drag, `value` is stale
      updateReadout();
      input.oninput = input.onchange = ({ type }) => {
        isSliding = type === "input";
        updateReadout();
        emit(isSliding ? "slide" : "set", options[input.value][0]);
      };
      // A slider that is released at its initial value fires no change event.
      input.onpointerup = () => isSliding && input.onchange({ type: "change" });
    };
    return [node, update];
  },
};

// A heading, a list of controls and a note. `onInput(type, name, value)` is called when a control is used.
export class ControlGroup {
  #controls = new Map(); // key to [node, update]

  constructor(parent, name, onInput) {
    this.onInput = onInput;
    this.node = appendElement(parent, "div", `kv-group kv-${name}`, { role: "group" });
    this.heading = appendElement(this.node, "div", "kv-heading");
    this.list = appendElement(this.node, "div", "kv-controls");
    this.note = appendElement(this.node, "div", "kv-aside");
  }

  update({ heading, controls, note }) {
    setText(this.heading, heading);
    setText(this.note, note);
    this.node.ariaLabel = heading || null;
    this.node.classList.toggle("kv-empty", !controls.length && !note);
    const keys = controls.map(({ kind, name, value }) => `${kind} ${name} ${kind === "button" ? value : ""}`);
    for (const [key, [node]] of this.#controls) if (!keys.includes(key) && this.#controls.delete(key)) node.remove();
    controls.forEach((control, index) => {
      if (!this.#controls.has(keys[index])) {
        const emit = (type, value) => this.onInput(type, control.name, value);
        this.#controls.set(keys[index], CONTROL_BUILDERS[control.kind](this.list, emit));
      }
      const [node, updateControl] = this.#controls.get(keys[index]);
      node.className = `kv-${control.kind}`;
      node.dataset.name = control.name;
      if (this.list.children[index] !== node) this.list.insertBefore(node, this.list.children[index]);
      updateControl(control);
    });
  }
}
