"""Render sheets as LaTeX that compiles on a basic installation, with every character printed literally."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from kmeans_viz.backends.fonts import get_font_properties, get_typeface
from kmeans_viz.exercises.documents import (
    COORDINATES_PATTERN,
    Block,
    Column,
    Grid,
    GridCell,
    Illustration,
    Listing,
    Sheet,
    wrap_grid,
)
from kmeans_viz.graphics.marks import Typesetter
from kmeans_viz.i18n.characters import JOINERS, remove_invisible_characters
from kmeans_viz.options import DisplayOptions

PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=18mm]{geometry}
\usepackage{iftex,array,booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\raggedright
\newsavebox{\wide}
\newcommand{\fitted}[1]{\sbox{\wide}{\small#1}%
  \ifdim\wd\wide>\linewidth\sbox{\wide}{\resizebox{\linewidth}{!}{\usebox{\wide}}}\fi
  \ifdim\dimexpr\ht\wide+\dp\wide>0.9\textheight\resizebox*{!}{0.9\textheight}{\usebox{\wide}}\else\usebox{\wide}\fi}
\newcommand{\nearest}[1]{{\setlength{\fboxsep}{1.5pt}\fbox{\textbf{#1}}\kern-1.9pt}}
\newcommand{\sheet}[1]{\clearpage\setcounter{page}{1}{\Large\bfseries#1\par}\medskip}
\newcommand{\student}[1]{\pagestyle{myheadings}\thispagestyle{plain}\markright{#1}}
\newcommand{\evenpages}{\clearpage\ifodd\value{page}\else\null\clearpage\fi}
"""
GREEK_LETTER_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega"
)
MATH_COMMANDS = {
    **{chr(ord("α") + index): rf"\{name}" for index, name in enumerate(GREEK_LETTER_NAMES.split())},
    **{
        unicodedata.lookup(f"GREEK CAPITAL LETTER {name.replace('Lambda', 'Lamda')}"): rf"\{name}"
        for name in ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega")
    },
    **{character: f"{{}}_{{{unicodedata.normalize('NFKC', character)}}}" for character in "₀₁₂₃₄₅₆₇₈₉₊ₐₑₒₓᵢⱼₖₗₘₙₚₛₜ"},
    **{character: f"{{}}^{{{unicodedata.normalize('NFKC', character)}}}" for character in "⁰¹²³⁴⁵⁶⁷⁸⁹⁺ⁱⁿ"},
    **{"ο": "o", "µ": r"\mu", "−": "-", "≈": r"\approx", "≤": r"\leq", "≥": r"\geq", "′": "{}'"},
}
ACCENT_COMMANDS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar"}  # combining accents, as in x̄
ESCAPE_TABLE = str.maketrans(
    {
        **{character: rf"\{character}" for character in "#$%&_{}"},
        # Braces break ligatures such as -- and <<, and stop [ and * from being parsed as arguments of \\.
        **{character: f"{{{character}}}" for character in "[]*"},
        **{character: f"{character}{{}}" for character in "-<>`'"},
        **{character: rf"\ensuremath{{{formula}}}" for character, formula in MATH_COMMANDS.items()},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "\N{NO-BREAK SPACE}": "~",
        "\N{NARROW NO-BREAK SPACE}": r"\,",
        "\N{EM SPACE}": r"\quad{}",
        "…": r"\dots{}",
    }
)
# pdfLaTeX has no glyphs for most scripts. \outline{character}{code}{width}{path}{break} draws one that it lacks.
OUTLINE_MACRO = r"""\newcommand{\outline}[5]{\ifcsname u8:\detokenize{#1}\endcsname\else
  \setbox0\hbox to 300bp{\hskip100bp\vrule width0pt height120bp depth40bp\pdfliteral{#4 f}\hss}%
  \immediate\pdfxform0\expandafter\edef\csname outline#2\endcsname{\noexpand\pdfrefxform\the\pdflastxform\relax}%
  \DeclareUnicodeCharacter{#2}{\leavevmode#5\makebox[#3em][l]{\kern-1em\vphantom{(}%
    \smash{\resizebox{3em}{!}{\csname outline#2\endcsname}}\hss}}\fi}
"""
MAX_LATIN_CHARACTER = "\u017f"
# \shaped{width in em}{path} draws a phrase from its outlines, in any engine.
SHAPED_MACRO = r"""\DeclareRobustCommand{\shaped}[2]{\leavevmode
  \resizebox{\ifdim#1em>\linewidth\linewidth\else#1em\fi}{!}{%
  \hbox to \dimexpr#1bp*100{\vrule width0pt height80bp depth30bp
  \ifPDFTeX\pdfliteral{#2 f}\else\ifLuaTeX\pdfextension literal{#2 f}\else\special{pdf:content #2 f}\fi\fi\hss}}}
"""
# Scripts that are right-to-left or need shaping: Hebrew to Myanmar, Khmer, and the presentation forms.
COMPLEX_SCRIPT_RANGES = "\u0590-\u109f\u1780-\u17ff\ufb1d-\ufdff\ufe70-\ufefc"
COMPLEX_PHRASE_PATTERN = re.compile(f"[{COMPLEX_SCRIPT_RANGES}](?:[ {JOINERS}]*[{COMPLEX_SCRIPT_RANGES}])*[{JOINERS}]*")
SHAPING_CONTROL_PATTERN = re.compile(f"[{JOINERS}\u034f\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def render_latex(sheets: Sequence[Sheet], options: DisplayOptions, image_paths: Mapping[Illustration, str]) -> str:
    """Render `sheets` as a LaTeX document that includes each illustration from its path in `image_paths`."""
    parts, typesetter = [], Typesetter.from_options(options)
    for sheet in sheets:
        parts.append(f"\n\\sheet{{{_escape_latex(sheet.title)}}}\n\n")
        if sheet.student:
            parts.append(f"\\student{{{_escape_latex(sheet.student)}}}\n")
        for section in sheet.sections:
            if section.heading:
                parts.append(f"\n\\filbreak\\subsection*{{{_escape_latex(section.heading)}}}\n")
            parts += [_render_block(block, image_paths, typesetter) for block in section.blocks]
        if sheet.student:
            parts.append("\\evenpages\n")
    body = _replace_complex_scripts("".join(parts), options.font)
    return f"{PREAMBLE}{_build_font_preamble(body, options.font)}\\begin{{document}}\n{body}\n\\end{{document}}\n"


def _render_block(block: Block, image_paths: Mapping[Illustration, str], typesetter: Typesetter) -> str:
    if isinstance(block, str):
        text = COORDINATES_PATTERN.sub(lambda match: match[0].replace(" ", "\N{NO-BREAK SPACE}"), block)
        return f"\n{_escape_latex(text)}\n\n"
    if isinstance(block, Illustration):  # no paragraph break, so that two images can share a line
        return f"\\includegraphics[width={block.width_fraction}\\linewidth]{{{image_paths[block]}}}\n"
    if isinstance(block, Listing):
        tables = "\\qquad\n".join(_render_tabular(grid, "t") for grid in block.grids)
        return f"\\fitted{{\\fontsize{{9}}{{10}}\\selectfont\\setlength{{\\tabcolsep}}{{4pt}}{tables}}}\n\n"
    title = block.title and f"\\textbf{{{_escape_latex(block.title)}}}\\\\*[3pt]\n"
    note = block.note and f"\\\\*[3pt]\n{{\\small {_escape_latex(block.note)}}}"
    return f"{title}\\fitted{{{_render_tabular(wrap_grid(block, typesetter))}}}{note}\n\n"


def _render_tabular(grid: Grid, vertical_alignment: str = "c") -> str:
    alignments = [column.align[0] for column in grid.columns]
    header, *rows = (
        " & ".join(map(_render_cell, row, grid.columns, strict=True)) + " \\\\\n" for row in [grid.header, *grid.rows]
    )
    if grid.is_blank:
        column_spec, content = "|".join(["", *alignments, ""]), "\\hline\n".join(["", header, *rows, ""])
    else:
        has_multiline_cell = any("\n" in cell.text for row in grid.rows for cell in row)
        body = ("\\addlinespace[3pt]\n" if has_multiline_cell else "").join(rows)
        column_spec, content = "".join(alignments), f"\\toprule\n{header}\\midrule\n{body}\\bottomrule"
    stretch = r"\renewcommand{\arraystretch}{1.3}" if grid.is_blank else ""
    return rf"{stretch}\begin{{tabular}}[{vertical_alignment}]{{{column_spec}}}{content}\end{{tabular}}"


def _render_cell(cell: GridCell, column: Column) -> str:
    lines = [_escape_latex(line) for line in cell.text.split("\n")]
    if column.min_width_em and not cell.text.strip():
        lines[0] = rf"\hspace*{{{column.min_width_em}em}}"
    text = r"\\".join(line or "~" for line in lines)
    if len(lines) > 1:
        return rf"\begin{{tabular}}{{@{{}}{column.align[0]}@{{}}}}{text}\end{{tabular}}"
    return rf"\nearest{{{text}}}" if cell.is_highlighted else text


def _escape_latex(text: str) -> str:
    """Escape `text`. A run of four or more underscores becomes a rule to write on."""
    latex = unicodedata.normalize("NFC", remove_invisible_characters(text)).translate(ESCAPE_TABLE)
    latex = re.sub(
        f"([A-Za-z])([{''.join(ACCENT_COMMANDS)}])",
        lambda match: rf"\ensuremath{{\{ACCENT_COMMANDS[match[2]]} {match[1]}}}",
        latex,
    )
    return re.sub(r"(\\_){4,}", lambda match: rf"\underline{{\hspace{{{len(match[0]) / 4}em}}}}", latex)


def _replace_complex_scripts(body: str, font: str) -> str:
    """Replace each phrase in a complex script with its outlines, because TeX neither joins nor reorders letters."""

    def format_phrase(match: re.Match[str]) -> str:
        width = get_typeface(font).measure_text(match[0], False)
        return rf"\shaped{{{width:.3f}}}{{{_format_outline_path(match[0], font)}}}"

    return SHAPING_CONTROL_PATTERN.sub("", COMPLEX_PHRASE_PATTERN.sub(format_phrase, body))


def _build_font_preamble(body: str, font: str) -> str:
    """Return the declarations that `body` requires: glyph outlines for pdfLaTeX, a font for LuaLaTeX and XeLaTeX."""
    characters = sorted(character for character in set(body) if not character.isascii())
    pdftex = "\\usepackage[T1]{fontenc}\\IfFileExists{lmodern.sty}{\\usepackage{lmodern}}{}\n"
    if characters:
        pdftex += OUTLINE_MACRO + "".join(_format_glyph_declaration(character, font) for character in characters)
    unicode_engines = "\\tracinglostchars=3\n"  # makes a missing glyph an error
    has_non_latin = any(character.isalpha() and character > MAX_LATIN_CHARACTER for character in characters)
    if font != DisplayOptions.font or has_non_latin:
        family = get_typeface(font).find_families("".join(characters))[-1]
        unicode_engines += f"\\usepackage{{fontspec}}\\setmainfont{{{re.sub(r'[^-A-Za-z0-9 ]', '', family)}}}\n"
    if any(map(_is_wide_letter, characters)):  # allows line breaks without spaces
        unicode_engines += "\\usepackage{babel}\\babelprovide[import,main]{chinese}\n"
    shaped_macro = SHAPED_MACRO if "\\shaped{" in body else ""
    return f"{shaped_macro}\\ifPDFTeX\n{pdftex}\\else\n{unicode_engines}\\fi\n"


def _is_wide_letter(character: str) -> bool:
    return character.isalpha() and unicodedata.east_asian_width(character) in "WF"


def _format_glyph_declaration(character: str, font: str) -> str:
    """Return the call of `OUTLINE_MACRO` that draws `character` from its outlines."""
    width = get_typeface(font).measure_text(character, False)
    line_break = r"\allowbreak" if _is_wide_letter(character) else ""
    arguments = character, f"{ord(character):04X}", f"{width:.3f}", _format_outline_path(character, font), line_break
    return "\\outline" + "".join(f"{{{argument}}}" for argument in arguments) + "\n"


def _format_outline_path(text: str, font: str) -> str:
    """Return the PDF path operators for `text` at 100 units per em, or "" if its glyphs are blank."""
    properties = get_font_properties(get_typeface(font).find_families(text), 100)
    vertices, codes = text_to_path.get_text_path(properties, text)
    polygons = Path(vertices, codes).to_polygons() if len(vertices) else []
    return "\n".join(
        " ".join(f"{x:.1f} {y:.1f} {'l' if index else 'm'}" for index, (x, y) in enumerate(polygon))
        for polygon in map(np.asarray, polygons)
    )
