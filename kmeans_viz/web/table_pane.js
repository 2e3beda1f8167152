// The scrolling pane that displays a step's worked table.

const MIN_TABLE_ZOOM = 0.8; // keeps a note at 10 pixels; a wider table wraps, then scrolls to its answers
const WRAPPING_CLASSES = ["tight", "wrapped"]; // the style sheet wraps headings and notes, and then every cell
const SCROLL_MARGIN = 8; // pixels
const TABLE_FONT_SIZE = 14; // pixels, before zooming

export class TablePane {
  constructor(pane) {
    this.pane = pane;
    this.content = pane.firstElementChild;
    new ResizeObserver(() => this.#updateLayout()).observe(pane);
  }

  showTable(html) {
    const { pane, content } = this;
    const { scrollTop } = pane;
    content.innerHTML = html;
    // Only the pane is focusable, because the content is replaced at each step.
    for (const element of content.querySelectorAll("[tabindex]")) element.removeAttribute("tabindex");
    pane.scrollTop = scrollTop;
    this.#updateLayout();
  }

  #updateLayout() {
    this.#updateZoom();
    this.#scrollToCurrentRows();
    this.#scrollToAnswer();
  }

  // The answers are in the last columns, unless that would put a step's only marked cell under the sticky first column.
  #scrollToAnswer() {
    this.pane.scrollLeft = this.pane.scrollWidth;
    const cells = [...this.content.querySelectorAll("td:has(> strong)")];
    if (cells.length !== 1) return;
    const [label, cell] = [cells[0].parentElement.cells[0], cells[0]].map((element) => element.getBoundingClientRect());
    this.pane.scrollLeft -= Math.max(label.right - cell.left, 0);
  }

  // Matches the pane's font size if the table fits. The zoom grows only after a resize, so rows do not move.
  #updateZoom() {
    const { pane, content } = this;
    const { fontSize, paddingLeft } = getComputedStyle(pane);
    if (pane.offsetWidth !== this.width) {
      content.style.zoom = this.zoom = parseFloat(fontSize) / TABLE_FONT_SIZE;
      pane.classList.remove(...WRAPPING_CLASSES);
    }
    this.width = pane.offsetWidth;
    const tableWidth = Math.max(...[...content.querySelectorAll("table")].map((table) => table.offsetWidth), 1);
    const fittedZoom = (pane.clientWidth - 2 * parseFloat(paddingLeft)) / tableWidth;
    content.style.zoom = this.zoom = Math.max(Math.min(fittedZoom, this.zoom), MIN_TABLE_ZOOM);
    for (const name of WRAPPING_CLASSES) if (pane.scrollWidth > pane.clientWidth + SCROLL_MARGIN) pane.classList.add(name);
  }

  // Scrolls the minimum distance that shows the step's rows, or the first of them, below the sticky header.
  #scrollToCurrentRows() {
    const rows = [...this.content.querySelectorAll("[aria-current]")];
    if (!rows.length) return;
    const elements = [this.pane, rows[0].closest("table").tHead, rows[0], rows.at(-1)];
    const [pane, header, firstRow, lastRow] = elements.map((element) => element.getBoundingClientRect());
    this.pane.scrollTop += Math.min(
      Math.max(lastRow.bottom + SCROLL_MARGIN - pane.bottom, 0),
      firstRow.top - header.height - pane.top,
    );
  }
}
