"""`style`: default display options, from keyword arguments or a TOML file."""

import os
import threading
import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Unpack

from kmeans_viz.errors import InputError, validate_choice
from kmeans_viz.options import DEFAULTS, STEP_TEXT_OPTIONS, Annotation, DisplayOptions, OptionKeywords

FILE_VERSION = 1
MAX_FILE_BYTES = 1_000_000


def style(file: str | os.PathLike[str] | None = None, /, **keywords: Unpack[OptionKeywords]) -> Style:
    """Set default display options, from now on or for the duration of a `with` block.

    Options are added to those already set, and None resets one. With no arguments, all are reset.
    An option passed to a method takes precedence.

    Parameters
    ----------
    file : str or path-like, optional
        A TOML file whose keys are options. Keyword arguments take precedence over it.
    **keywords
        Display options, such as `theme`, `size`, `title`, `language`, `show` and `hide`. They are listed in
        docs/reference.md and by `kmeans-viz --help`.

    Returns
    -------
    Style
        A context manager that restores the previous options on exit.

    Examples
    --------
    >>> from kmeans_viz import kmeans
    >>> with style(objective="WCSS"):
    ...     kmeans([1, 3, 9, 12], init=[1, 3]).steps[4].caption
    'Each centroid moves to the mean of its points. The WCSS falls from 117 to 42.'
    """
    options = DEFAULTS.current if file is not None or keywords else DisplayOptions()
    if file is not None:
        options = _merge_style_file(options, file)
    options = options.merge_keywords(keywords)
    defaults = {name: getattr(DisplayOptions, name) for name, value in keywords.items() if value is None}
    return Style(replace(options, **defaults))


class Style:
    """Applies options: to every thread if set by the main thread outside a block, otherwise to the current one."""

    def __init__(self, options: DisplayOptions) -> None:
        self._options, self._previous_local, self._previous_shared = options, DEFAULTS.local.get(), DEFAULTS.shared
        self._is_shared = self._previous_local is None and threading.current_thread() is threading.main_thread()
        if self._is_shared:
            DEFAULTS.shared = options
        else:
            DEFAULTS.local.set(options)

    def __enter__(self) -> None:
        if self._is_shared and DEFAULTS.shared is self._options:
            DEFAULTS.shared = self._previous_shared
        DEFAULTS.local.set(self._options)

    def __exit__(self, *_: object) -> None:
        DEFAULTS.local.set(self._previous_local)

    def _ipython_display_(self) -> None:
        """Display nothing as the value of a notebook cell."""


def _merge_style_file(options: DisplayOptions, file: object) -> DisplayOptions:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"style takes the path of a TOML file, or options by name, not {file!r}.")
    path = Path(os.path.expanduser(file))  # noqa: PTH111 (pathlib's raises for an unknown user)
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(f"It is too large: {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
        return options.merge_keywords(_parse_keywords(tomllib.loads(path.read_text("utf-8-sig")), path.parent))
    except (OSError, ValueError) as error:
        reason = "Save it as UTF-8." if isinstance(error, UnicodeError) else getattr(error, "strerror", None) or error
        raise InputError(f"The style file {str(path)!r} cannot be used. {reason}") from None


def _parse_keywords(table: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Convert a TOML table to options: step keys become ints, and a catalog's path is relative to `directory`."""
    if (version := table.pop("version", FILE_VERSION)) != FILE_VERSION:
        raise InputError(f"Its version is {version!r}, and this release reads version {FILE_VERSION}.")
    for name in STEP_TEXT_OPTIONS:
        if isinstance(texts := table.get(name), dict):
            table[name] = {int(step) if step.lstrip("-").isdecimal() else step: text for step, text in texts.items()}
    if isinstance(annotations := table.get("annotations"), list):
        table["annotations"] = list(map(_parse_annotation, annotations))
    if isinstance(language := table.get("language"), str) and Path(language).suffix:
        table["language"] = directory / language
    return table


def _parse_annotation(table: object) -> Annotation:
    if not (isinstance(table, dict) and "text" in table):
        raise InputError(f"Each item in annotations must be a table with the key text, not {table!r}.")
    for key in table:
        validate_choice("Each key of an annotation", key, [field.name for field in fields(Annotation)])
    return Annotation(**table)
