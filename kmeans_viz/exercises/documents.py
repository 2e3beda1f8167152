"""The document model of tables and worksheets, and its rendering as plain text, HTML and Markdown.

All strings in the model are plain text. Each renderer escapes them. `latex` renders the same model as LaTeX.
"""

import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import NamedTuple

from kmeans_viz.graphics.display_list import Align
from kmeans_viz.graphics.marks import Typesetter
from kmeans_viz.i18n.characters import measure_terminal_width, replace_unprintable
from kmeans_viz.options import DisplayOptions

MAX_UNWRAPPED_COLUMNS = 4  # with more columns, coordinates wrap too
MAX_NAME_WIDTH_EM = 15
TOTAL_HEADING_WIDTH_EM = 60

# Text inherits the page's color and rules are translucent gray, so the same CSS works on light and dark pages.
BORDER_CSS = "1px solid rgba(128,128,128,{})"
HIGHLIGHT_CSS = (
    "font-weight:700;padding:1px 5px;margin:0 -6px;border-radius:9px;"
    "border:1px solid currentColor;background:rgba(128,128,128,.16)"
)
# `width:0;min-width:100%` wraps a note to the table's width instead of widening the table.
NOTE_CSS = "font-size:.9em;opacity:.8;margin-top:5px;width:0;min-width:100%"
RESET_CSS = "color:inherit;background:none;border:0;font:inherit;white-space:nowrap;max-width:none"
PAGE_CSS = """
@page { margin: 12mm 16mm }
body { font-size: 15px; line-height: 1.45; color: #111; background: #fff; max-width: 700px; margin: 0 auto }
article + article, header { break-before: page }
header { display: flex; justify-content: space-between; gap: 2em; margin-bottom: 6px; font-size: 12px }
h1 { font-size: 22px; line-height: 1.25; margin: 0 0 12px }
h2 { font-size: 18px; margin: 0 0 6px; break-after: avoid }
p { margin: 0 0 12px }
h1, h2, p { overflow-wrap: anywhere }
section { break-inside: avoid; padding-bottom: 10px }
h1 + section { break-inside: auto }
section > div { margin-bottom: 10px; break-inside: avoid }
.listing table { zoom: var(--fit) }
.listing > div { gap: 0 24px !important; flex-wrap: nowrap !important }
.listing td, .listing th { padding: 0 5px !important; line-height: 17px !important; border-top: 0 !important }
.listing td { border: 0 !important }
.listing tr:nth-child(even) { background: #e8e8e8 !important; print-color-adjust: exact }
@media screen { header { display: none } article { padding: 28px 16px } section { padding-bottom: 24px } }
@media print { table { zoom: var(--fit) } section div { overflow: visible !important } }
"""
PAGE_WIDTH_PX = 670  # A4 without its margins
TABLE_FONT_PX = 14
CELL_PADDING_PX, LISTING_PADDING_PX, LISTING_GAP_PX = 21, 10, 24
MAX_TABLE_ZOOM = 0.88  # fits two iterations on a page
MAX_LISTING_ZOOM = 0.8  # fits 60 rows on a page
MAX_PAGE_ROWS = 38  # table rows on a page of A4 or Letter
COORDINATES_PATTERN = re.compile(r"\([−\d][-−\d.,; ]{1,30}\)")  # short enough for one line
CELL_STYLE_PATTERN = re.compile(r'<td style="([^"]*)"')
MARKDOWN_PAGE_BREAK = '<div style="break-before:page"></div>'


class GridCell(NamedTuple):
    """One cell of a grid. `text` may contain newlines."""

    text: str = ""
    is_highlighted: bool = False


class Column(NamedTuple):
    """One column of a grid."""

    heading: str
    cells: Sequence[GridCell]
    align: Align = "left"
    subheading: str = ""
    min_width_em: int = 0  # space for handwriting
    wraps: bool = False  # the cells contain names, which may wrap on a printed page

    @classmethod
    def from_texts(cls, heading: str, texts: Iterable[str], align: Align = "left", wraps: bool = False) -> Column:
        """Return a column with no highlighted cell."""
        return cls(heading, [GridCell(text) for text in texts], align, wraps=wraps)


@dataclass(frozen=True)
class Grid:
    """A table with an optional title above it and note below it."""

    title: str
    columns: Sequence[Column]
    note: str = ""
    is_blank: bool = False  # filled in by hand, so it has full borders and taller rows
    current_rows: Collection[int] = ()  # the player scrolls to these

    @property
    def header(self) -> tuple[GridCell, ...]:
        """The header row, with each subheading on a second line."""
        return tuple(
            GridCell(f"{column.heading}\n{column.subheading}" if column.subheading else column.heading)
            for column in self.columns
        )

    @property
    def rows(self) -> list[tuple[GridCell, ...]]:
        """The body rows."""
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass(frozen=True)
class Illustration:
    """A PNG image that takes `width_fraction` of the page's width."""

    png: bytes
    alt_text: str
    width_fraction: float


@dataclass(frozen=True)
class Listing:
    """Long grids, side by side in a small font."""

    grids: Sequence[Grid]


type Block = str | Grid | Illustration | Listing  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """Blocks that stay on one printed page if they fit."""

    heading: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Sheet:
    """Sections that start on a new printed page.

    A sheet for a `student` has the name and a number on every page, and an even page count for two-sided printing.
    """

    title: str
    sections: Sequence[Section]
    student: str = ""


def wrap_grid(grid: Grid, typesetter: Typesetter) -> Grid:
    """Return `grid` with long headings and names wrapped, and coordinates too if it has many columns."""
    column_width = min(MAX_NAME_WIDTH_EM, TOTAL_HEADING_WIDTH_EM / len(grid.columns))
    cell_width = 1.25 * column_width

    def wrap_lines(text: str, max_width: float) -> str:
        return "\n".join(
            part for line in text.split("\n") for part in typesetter.wrap_text(line, 1, max_width, bold=True)
        )

    def wrap_numbers(text: str) -> str:
        if len(grid.columns) <= MAX_UNWRAPPED_COLUMNS or not text:
            return text
        # The limit is at least the widest number, so that no number is split.
        number_widths = (typesetter.measure_width(f"{word} ", 1, bold=True) for word in text.split())
        return wrap_lines(text, max(cell_width, *number_widths))

    def wrap_column(column: Column) -> Column:
        return column._replace(
            heading=wrap_lines(column.heading, max(column_width, column.min_width_em)),
            subheading=wrap_numbers(column.subheading),
            cells=[
                GridCell(wrap_lines(text, cell_width) if column.wraps else wrap_numbers(text), is_highlighted)
                for text, is_highlighted in column.cells
            ],
        )

    return replace(grid, columns=list(map(wrap_column, grid.columns)))


# Plain text


def render_text_grids(grids: Iterable[Grid]) -> str:
    """Render `grids` as aligned plain text, with an asterisk after each highlighted cell."""
    return "\n\n".join(map(_render_text_grid, grids))


def _render_text_grid(grid: Grid) -> str:
    # A trailing space aligns the other cells of a column with those that have an asterisk.
    suffixes = [
        " " if column.align == "right" or any(cell.is_highlighted for cell in column.cells) else ""
        for column in grid.columns
    ]
    rows = [list(map(_split_cell_lines, row, suffixes, strict=True)) for row in [grid.header, *grid.rows]]
    widths = [max(measure_terminal_width(line) for cell in cells for line in cell) for cells in zip(*rows, strict=True)]
    rows.insert(1, [["-" * width] for width in widths])
    lines = [
        "  ".join(
            _pad_text(cell[line_index] if line_index < len(cell) else "", width, column.align)
            for cell, width, column in zip(row, widths, grid.columns, strict=True)
        ).rstrip()
        for row in rows
        for line_index in range(max(map(len, row)))
    ]
    return "\n".join(filter(None, [replace_unprintable(grid.title), *lines, replace_unprintable(grid.note)]))


def _split_cell_lines(cell: GridCell, suffix: str) -> list[str]:
    return [line + ("*" if cell.is_highlighted else suffix) for line in replace_unprintable(cell.text).split("\n")]


def _pad_text(text: str, width: int, align: Align) -> str:
    padding = width - measure_terminal_width(text)
    left_padding = {"left": 0, "center": padding // 2, "right": padding}[align]
    return " " * left_padding + text + " " * (padding - left_padding)


# HTML fragments, with inline styles for embedding in any page


def render_html_grids(grids: Iterable[Grid], options: DisplayOptions) -> str:
    """Render `grids` as an HTML fragment, side by side where they fit."""
    content = "".join(map(_render_html_grid, grids))
    return wrap_html(content, options, "display:flex;flex-wrap:wrap;gap:14px 36px;align-items:start")


def wrap_html(content: str, options: DisplayOptions, css: str) -> str:
    """Wrap the HTML `content` in an element with the language and font of `options`, and the declarations `css`."""
    # The classes stop MathJax from treating two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" lang="{_format_language_code(options)}" '
        f'style="max-width:100%;text-align:left;font:14px/1.35 {_format_font_family(options)};{css}">{content}</div>'
    )


def _format_language_code(options: DisplayOptions) -> str:
    return escape(options.language.code.replace("_", "-"))


def _format_font_family(options: DisplayOptions) -> str:
    """Return a CSS font list: `options.font` unless it is the default, then the system font."""
    family = re.sub(r"[^\w ]", lambda match: f"\\{ord(match[0]):06x}", options.font)
    return "system-ui,sans-serif" if options.font == DisplayOptions.font else f"'{family}',system-ui,sans-serif"


def _escape_html_lines(text: str) -> str:
    return escape(text).replace("\n", "<br>")


def _render_html_grid(grid: Grid) -> str:
    styles = [_format_cell_css(column, grid.is_blank) for column in grid.columns]
    header = "".join(map(_render_html_heading, grid.columns, styles, strict=True))
    body = "".join(
        '<tr style="background:none"'
        + (' aria-current="true">' if index in grid.current_rows else ">")
        + "".join(map(_render_html_cell, row, styles, strict=True))
        + "</tr>"
        for index, row in enumerate(grid.rows)
    )
    title = grid.title and f'<div style="font-weight:700;margin-bottom:4px">{_escape_html_lines(grid.title)}</div>'
    note = grid.note and f'<div style="{NOTE_CSS}">{_escape_html_lines(grid.note)}</div>'
    return (
        f'<div style="max-width:100%;min-width:0">{title}'
        f'<div style="overflow-x:auto" tabindex="0"><table style="{RESET_CSS};'
        'border-collapse:collapse;margin:0;table-layout:auto;font-variant-numeric:tabular-nums">'
        f'<thead style="border:0"><tr style="background:none">{header}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>{note}</div>"
    )


def _format_cell_css(column: Column, is_blank: bool) -> str:
    border = f"border:{BORDER_CSS.format(0.8)}" if is_blank else f"border-bottom:{BORDER_CSS.format(0.3)}"
    min_width = f";min-width:{column.min_width_em}em" if column.min_width_em else ""
    return f"{RESET_CSS};text-align:{column.align};padding:3px 10px;{border}{min_width}"


def _render_html_heading(column: Column, css: str) -> str:
    content = _escape_html_lines(column.heading)
    if column.subheading:
        content += f'<br><span style="font-weight:400">{_escape_html_lines(column.subheading)}</span>'
    css += ";font-weight:600;vertical-align:top;border-bottom:1.5px solid currentColor"
    return f'<th scope="col" style="{css}">{content}</th>'


def _render_html_cell(cell: GridCell, css: str) -> str:
    content = _escape_html_lines(cell.text)
    if cell.is_highlighted:
        content = f'<strong style="{HIGHLIGHT_CSS}">{content}</strong>'
    if not cell.text.strip():
        content += "&nbsp;"  # preserves the height of an empty line
    return f'<td style="{css};vertical-align:middle">{content}</td>'


# Printable HTML pages


def render_html_page(sheets: Sequence[Sheet], title: str, options: DisplayOptions) -> str:
    """Render `sheets` as a self-contained HTML document for printing."""
    class_indices: dict[str, int] = {}  # by CSS. Inline, the cells' styles would be most of the file

    def replace_style(match: re.Match[str]) -> str:
        return f'<td class="cell-{class_indices.setdefault(match[1], len(class_indices))}"'

    articles = "".join(
        f"<article><h1>{escape(sheet.title)}</h1>\n"
        f"{CELL_STYLE_PATTERN.sub(replace_style, _render_html_sections(sheet, options))}</article>\n"
        for sheet in sheets
    )
    cell_css = "".join(f".cell-{index} {{ {css} }}\n" for css, index in class_indices.items())
    return (
        f'<!doctype html>\n<html lang="{_format_language_code(options)}"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{PAGE_CSS}{cell_css}</style></head>\n"
        f'<body style="font-family:{_format_font_family(options)}">{articles}</body></html>\n'
    )


def _render_html_sections(sheet: Sheet, options: DisplayOptions) -> str:
    """Render the sections of `sheet`. A student's pages break explicitly, because browsers cannot add a blank page."""
    pages = _paginate_sections(sheet.sections) if sheet.student else [sheet.sections]
    parts = []
    for number, sections in enumerate(pages, 1):
        if number > 1:
            parts.append(f"<header><bdi>{escape(sheet.student)}</bdi> <span>{number} / {len(pages)}</span></header>\n")
        parts += [_render_html_section(section, options) for section in sections]
    return "".join(parts)


def _paginate_sections(sections: Sequence[Section]) -> list[Sequence[Section]]:
    """Return an even number of pages. The first section has its own, and the others share pages where they fit."""
    pages: list[Sequence[Section]] = [sections[:1]]
    row_count = MAX_PAGE_ROWS
    for section in sections[1:]:
        # A heading takes two rows, and so does a grid's header with its margin.
        section_rows = 2 + sum(len(block.rows) + 2 for block in section.blocks if isinstance(block, Grid))
        if row_count + section_rows > MAX_PAGE_ROWS:
            pages.append([])
            row_count = 0
        pages[-1] = [*pages[-1], section]
        row_count += section_rows
    return [*pages, []] if len(pages) % 2 else pages


def _render_html_section(section: Section, options: DisplayOptions) -> str:
    heading = section.heading and f"<h2>{escape(section.heading)}</h2>\n"
    blocks = "\n".join(_render_html_block(block, options) for block in section.blocks)
    return f"<section>{heading}{blocks}</section>\n"


def _render_html_block(block: Block, options: DisplayOptions) -> str:
    if isinstance(block, str):
        text = COORDINATES_PATTERN.sub(r'<span style="white-space:nowrap">\g<0></span>', escape(block))
        return f"<p>{text}</p>"
    if isinstance(block, Illustration):
        source = f"data:image/png;base64,{b64encode(block.png).decode()}"
        return f'<img src="{source}" alt="{escape(block.alt_text)}" style="width:{block.width_fraction:.0%}">'
    # A printed table cannot scroll, so it is scaled down to the page's width.
    typesetter = Typesetter.from_options(options)
    if isinstance(block, Listing):
        width = sum(_measure_grid_width(grid, LISTING_PADDING_PX, typesetter) for grid in block.grids)
        zoom = min((PAGE_WIDTH_PX - LISTING_GAP_PX) / width, MAX_LISTING_ZOOM)
        return f'<div class="listing" style="--fit:{zoom:.3f}">{render_html_grids(block.grids, options)}</div>'
    grid = wrap_grid(block, typesetter)
    zoom = min(PAGE_WIDTH_PX / _measure_grid_width(grid, CELL_PADDING_PX, typesetter), MAX_TABLE_ZOOM)
    return f'<div style="--fit:{zoom:.3f}">{render_html_grids([grid], options)}</div>'


def _measure_grid_width(grid: Grid, padding_px: int, typesetter: Typesetter) -> float:
    """Return the width in pixels. The default font is wider than system fonts, so this is an upper bound."""
    width_em = 0.0
    for column in grid.columns:
        texts = [(column.heading, True), (column.subheading, False), *column.cells]
        line_widths = (typesetter.measure_width(line, 1, bold) for text, bold in texts for line in text.split("\n"))
        width_em += max(column.min_width_em, *line_widths)
    return TABLE_FONT_PX * width_em + padding_px * len(grid.columns)


# Markdown


def render_markdown(sheets: Sequence[Sheet], image_paths: Mapping[Illustration, str]) -> str:
    """Render `sheets` as Markdown that links each illustration to its relative path in `image_paths`."""
    parts = []
    for sheet in sheets:
        parts += [MARKDOWN_PAGE_BREAK, f"# {_escape_markdown(sheet.title)}"]
        for section in sheet.sections:
            if section.heading:
                parts.append(f"## {_escape_markdown(section.heading)}")
            parts += [_render_markdown_block(block, image_paths) for block in section.blocks]
    return "\n\n".join(parts[1:]) + "\n"


def _escape_markdown(text: str) -> str:
    """Escape every character that could start emphasis, code, a formula, a tag, a link, a list or a table cell."""
    text = re.sub(r"[\\`*_\[\]<>|$&~^#{}@]|:(?=\S)|(?<=www)\.|^[-+]", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)]\s)", r"\1\\\2", text).replace("\n", "<br>")


def _render_markdown_block(block: Block, image_paths: Mapping[Illustration, str]) -> str:
    if isinstance(block, str):
        return _escape_markdown(block)
    if isinstance(block, Illustration):
        return f"![{_escape_markdown(block.alt_text)}]({image_paths[block]})"
    if isinstance(block, Listing):
        return "\n\n".join(_render_markdown_block(grid, image_paths) for grid in block.grids)
    rows = [
        [f"**{_escape_markdown(text)}**" if is_highlighted else _escape_markdown(text) for text, is_highlighted in row]
        for row in [block.header, *block.rows]
    ]
    rows.insert(1, [{"left": ":--", "center": ":-:", "right": "--:"}[column.align] for column in block.columns])
    title = block.title and f"**{_escape_markdown(block.title)}**"
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join(filter(None, [title, table, _escape_markdown(block.note)]))
