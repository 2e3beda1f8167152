// Detects whether the page around an element is dark. An embedding page can say so in the address: `?theme=dark`.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
// How JupyterLab, VS Code and Colab mark a dark theme, for outputs that have no background color.
const DARK_HOST_SELECTOR =
  '[data-jp-theme-light="false"], .vscode-dark, [data-vscode-theme-kind$="dark"], [theme="dark"]';

let colorContext;

// Calls `onChange(dark)` now and after each change. Returns a function that stops watching.
export function watchColorScheme(element, onChange) {
  let wasDark;
  const checkScheme = () => {
    const dark = isDark(element);
    if (dark !== wasDark) onChange((wasDark = dark));
  };
  const controller = new AbortController();
  const { signal } = controller;
  const themeObserver = new MutationObserver(checkScheme);
  for (let page = document; page; page = page.defaultView.frameElement?.ownerDocument) {
    for (const root of [page.documentElement, page.body]) themeObserver.observe(root, { attributes: true });
  }
  const attachmentObserver = new ResizeObserver(checkScheme); // a widget is created before it is attached
  attachmentObserver.observe(element);
  prefersDark.addEventListener("change", checkScheme, { signal });
  addEventListener("hashchange", checkScheme, { signal });
  // A theme's style sheet may load, or finish a transition, after its attribute is set.
  for (const type of ["load", "transitionend"]) document.addEventListener(type, checkScheme, { signal, capture: true });
  checkScheme();
  return () => {
    themeObserver.disconnect();
    attachmentObserver.disconnect();
    controller.abort();
  };
}

// The nearest opaque background decides. A page with none is light unless it declares a dark color scheme.
function isDark(element) {
  // The parameter may be in the fragment, which the embedding page can change without a reload.
  const theme = new URLSearchParams(`${location.hash.slice(1)}&${location.search.slice(1)}`).get("theme");
  const isWholePage = element.matches("[data-whole-page], .kv-page *");
  if (isWholePage && ["light", "dark", "system"].includes(theme)) return theme === "system" ? prefersDark.matches : theme === "dark";
  // A page of another origin cannot be read, and most pages stay light whatever the reader's system prefers.
  if (isWholePage && window.parent !== window && !frameElement) return false;
  let root = element;
  for (let ancestor = getParent(element); ancestor; ancestor = getParent(ancestor)) {
    const [red, green, blue, alpha] = parseColor(getComputedStyle(ancestor).backgroundColor);
    if (alpha > 127) return 0.3 * red + 0.6 * green + 0.1 * blue < 128;
    if (ancestor.matches(DARK_HOST_SELECTOR)) return true;
    root = ancestor;
  }
  const metaSchemes = root.querySelector("meta[name=color-scheme]")?.content;
  const schemes = `${getComputedStyle(root).colorScheme} ${metaSchemes}`;
  return schemes.includes("dark") && (prefersDark.matches || !schemes.includes("light"));
}

// Crosses shadow roots and same-origin frames.
function getParent(element) {
  return element.parentElement ?? element.getRootNode().host ?? element.ownerDocument.defaultView?.frameElement;
}

// Returns RGBA bytes. A canvas accepts every CSS color notation.
function parseColor(color) {
  colorContext ??= document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  colorContext.clearRect(0, 0, 1, 1);
  colorContext.fillStyle = color || "transparent";
  colorContext.fillRect(0, 0, 1, 1);
  return colorContext.getImageData(0, 0, 1, 1).data;
}
