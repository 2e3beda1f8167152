"""Display options: the keyword arguments of every method that produces a picture, a table or a caption."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from os import PathLike
from pathlib import PurePath
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.colors import is_color_like, to_hex, to_rgba

from kmeans_viz import limits
from kmeans_viz.arrays import Floats
from kmeans_viz.errors import InputError, validate_choice, validate_float, validate_integer, warn_caller
from kmeans_viz.i18n.characters import replace_surrogates
from kmeans_viz.i18n.translator import ENGLISH, LANGUAGES, MessageCatalog, Translator
lazy from kmeans_viz.backends.fonts import resolve_font_family
lazy from kmeans_viz.i18n.catalogs import load_builtin_catalog, load_user_catalog

THEME_NAMES = ("light", "dark", "print")
TRANSPARENT = "transparent"
MAX_STEP_INDEX = 3 * limits.MAX_ITERATIONS + limits.MAX_K + 4
MAX_ANNOTATION_COUNT, MAX_ANNOTATION_LENGTH = 100, 300

# The names that `show` and `hide` accept.
PANELS = ("headline", "caption", "algorithm", "inertia", "tree")
LAYERS = (
    "axes",
    "grid",
    "arrows",
    "cells",
    "boundaries",
    "construction",
    "points",
    "names",
    "switches",
    "spokes",
    "trails",
    "centroids",
    "coordinates",
    "table",
    "legend",
    "formula",
    "notes",
)
PART_NAMES = ("panels", *PANELS, *LAYERS)

# The parts of a page with only text, of a scatter plot of a result, and of a scatter plot of any step.
TEXT_PARTS = frozenset({"headline", "caption", "notes"})
RESULT_PARTS = TEXT_PARTS | set(LAYERS) - {"construction", "switches", "table", "formula"}
STEP_PARTS = RESULT_PARTS | {"construction", "switches", "inertia"}

TIMING_OPTIONS = ("speed", "duration")
SCATTER_OPTIONS = ("point", "view", "xlim", "ylim", "annotations")
STEP_TEXT_OPTIONS = ("captions", "headlines")

type TextMeasurer = Callable[[str, bool], float]  # (text, is_bold) to width in ems
type Validator = Callable[[str, Any], Any]  # (option name, user's value) to stored value


@dataclass(frozen=True)
class Embedding:
    """User-supplied 2-D coordinates for each row, stored as bytes so that options stay hashable and immutable."""

    buffer: bytes = field(repr=False)
    axis_names: tuple[str, ...] = ("", "")

    @property
    def coordinates(self) -> Floats:
        """Shape (n, 2), with NaN for a row that has none."""
        return np.frombuffer(self.buffer).reshape(-1, 2)


@dataclass(frozen=True)
class Annotation:
    """A callout for the `annotations` option. Give exactly one of `xy`, `point` and `centroid`.

    Parameters
    ----------
    text : str
        Literal text, which is wrapped and placed clear of other labels.
    xy : float or sequence of float, optional
        A position, with one value for each axis of the plot.
    point : int or str, optional
        A point's row index or name.
    centroid : int, optional
        An index in `Run.centroids`. The callout follows that centroid.
    steps : int, slice or iterable of int, optional
        Indices of the steps that show it; by default, all. A negative index counts from the end.
    """

    text: str
    xy: Any = None
    point: int | str | None = None
    centroid: int | None = None
    steps: Any = None

    def __post_init__(self) -> None:
        targets = [name for name in ("xy", "point", "centroid") if getattr(self, name) is not None]
        if len(targets) != 1:
            raise InputError(f"An Annotation takes exactly one of xy, point and centroid, but has {targets or 'none'}.")
        validators: dict[str, Validator] = {
            "text": _validate_annotation_text,
            "xy": _validate_position,
            "point": _validate_point,
            "centroid": partial(validate_integer, minimum=0),
            "steps": _validate_steps,
        }
        for name in ("text", *targets, *(() if self.steps is None else ("steps",))):
            object.__setattr__(self, name, validators[name](f"An Annotation's {name}", getattr(self, name)))


def _unpack_pair(name: str, value: Any, expected: str) -> tuple[Any, Any]:
    try:
        first, second = value
    except TypeError, ValueError:
        raise InputError(f"{name} must be {expected}, not {value!r}.") from None
    return first, second


def _unpack_list(name: str, value: Any, item_type: str) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{name} must be a list with one {item_type} for each cluster, not {value!r}.")
    return list(value)


def _validate_size(name: str, value: Any) -> tuple[int, int]:
    width, height = _unpack_pair(name, value, "(width, height) in pixels, such as (960, 540)")
    validate_side = partial(validate_integer, minimum=limits.MIN_PICTURE_SIDE, maximum=limits.MAX_PICTURE_SIDE)
    return validate_side("size's width in pixels", width), validate_side("size's height in pixels", height)


def _validate_range(name: str, value: Any) -> tuple[float, float]:
    low, high = (
        validate_float(f"Each end of {name}", end, -limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE)
        for end in _unpack_pair(name, value, "(low, high), such as (0, 10)")
    )
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        raise InputError(f"{name} must go from a lower number to a higher, not {value!r}.")
    if high - low < limits.MIN_RANGE:
        raise InputError(f"{name} must span at least {limits.MIN_RANGE:g}, not {value!r}.")
    return low, high


def _normalize_text(name: str, value: object) -> str:
    return " ".join(replace_surrogates(str(value)).split())


def _validate_names(name: str, value: Any) -> tuple[str, ...]:
    return tuple(_normalize_text(name, item) for item in _unpack_list(name, value, "name"))


def _validate_parts(name: str, value: Any) -> frozenset[str]:
    parts = {validate_choice(f"Each name in {name}", item, PART_NAMES) for item in _to_iterable(value)}
    return frozenset(parts - {"panels"} | set(PANELS) if "panels" in parts else parts)


def _validate_point(name: str, value: Any) -> int | str:
    return value if isinstance(value, str) else validate_integer(name, value, 0)


def _validate_view(name: str, value: Any) -> tuple[str | int, ...] | Embedding:
    expected = "two or three column names, or an array of numbers with shape (n, 2)"
    try:
        array = np.array(value, object) if isinstance(value, list | tuple) else np.asarray(value)
        if array.shape in ((2,), (3,)) and all(isinstance(column, str | Integral) for column in array):
            return tuple(array.tolist())
        if array.shape[1:] != (2,):
            raise ValueError(f"it is {value!r}" if array.size <= 8 else f"it has shape {array.shape}")
        coordinates = array.astype(float, casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be {expected}: {error}.") from None
    if (np.abs(coordinates) > limits.MAX_MAGNITUDE).any():
        raise InputError(f"{name} must hold finite numbers no larger than {limits.MAX_MAGNITUDE:g}.")
    columns = getattr(value, "columns", (0, 1))
    axis_names = tuple(_normalize_text(name, column) if isinstance(column, str) else "" for column in columns)
    return Embedding(coordinates.tobytes(), axis_names)


def _validate_colors(name: str, value: Any) -> tuple[str, ...]:
    colors = _unpack_list(name, value, "colour")
    for color in colors:
        if not is_color_like(color):
            raise InputError(f"{name} must hold matplotlib colours, such as 'teal' or '#8c1515', not {color!r}.")
    return tuple(map(to_hex, colors))


def _validate_background(name: str, value: Any) -> str:
    color = "none" if isinstance(value, str) and value.lower() == TRANSPARENT else value
    if not is_color_like(color):
        raise InputError(f"{name} must be a matplotlib colour, such as 'navy', or {TRANSPARENT!r}, not {value!r}.")
    if 0 < (alpha := to_rgba(color)[3]) < 1:
        raise InputError(f"{name} must be opaque or {TRANSPARENT!r}, but {value!r} has alpha {alpha:.2g}.")
    return to_hex(color) if alpha else TRANSPARENT


def _validate_font(name: str, value: Any) -> str:
    return resolve_font_family(value)


def _validate_language(name: str, value: Any) -> MessageCatalog:
    if isinstance(value, PathLike) or (isinstance(value, str) and PurePath(value).suffix):
        return load_user_catalog(value)
    code = validate_choice(f"{name}, if not the path of a .po file,", value, LANGUAGES)
    return ENGLISH if code == ENGLISH.code else load_builtin_catalog(code)


def _validate_step_texts(name: str, value: Any) -> tuple[tuple[int, str], ...]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a dict of step to text, such as {{0: 'Our customers'}}, not {value!r}.")
    return tuple(
        (_validate_step(f"Each step in {name}", step), _normalize_text(name, text)) for step, text in value.items()
    )


def _validate_step(name: str, value: Any) -> int:
    return validate_integer(name, value, -MAX_STEP_INDEX, MAX_STEP_INDEX)


def _validate_steps(name: str, value: Any) -> slice | tuple[int, ...]:
    if isinstance(value, slice):
        parts = [None if part is None else _validate_step(name, part) for part in (value.start, value.stop, value.step)]
        if value.step == 0:
            raise InputError(f"{name} cannot be {value!r}, whose step is 0.")
        return slice(*parts)
    return tuple(_validate_step(name, step) for step in _to_iterable(value))


def _validate_position(name: str, value: Any) -> tuple[float, ...]:
    return tuple(
        validate_float(name, item, -limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE) for item in _to_iterable(value)
    )


def _validate_annotation_text(name: str, value: Any) -> str:
    text = "" if value is None else _normalize_text(name, value)
    if not 0 < len(text) <= MAX_ANNOTATION_LENGTH:
        raise InputError(f"{name} must have 1 to {MAX_ANNOTATION_LENGTH} characters, not {len(text):,}.")
    return text


def _validate_annotations(name: str, value: Any) -> tuple[Annotation, ...]:
    annotations = tuple(islice(_to_iterable(value), MAX_ANNOTATION_COUNT + 1))
    if len(annotations) > MAX_ANNOTATION_COUNT:
        raise InputError(f"{name} can have at most {MAX_ANNOTATION_COUNT} items.")
    for item in annotations:
        if not isinstance(item, Annotation):
            raise InputError(f"Each item in {name} must be such as kv.Annotation('Outlier', point=7), not {item!r}.")
    return annotations


def _to_iterable(value: Any) -> Iterable[Any]:
    return value if np.iterable(value) and not isinstance(value, str | Mapping) else [value]


class OptionSpec(NamedTuple):
    validate: Validator
    metavar: str  # the command's argument: "NAME ..." takes a list, and "" means that the command lacks the option
    help: str


def define_option(default: Any, validate: Validator, metavar: str, help: str) -> Any:
    """Return the field of a public option, from which keyword validation and the command's flag are derived."""
    return field(default=default, metadata={"spec": OptionSpec(validate, metavar, help)})


@dataclass(frozen=True)
class DisplayOptions:
    """Validated display options. Each field made by `define_option` is a public keyword argument."""

    # None is light, except that a web page then follows the dark mode of its reader.
    theme: str | None = define_option(
        None, partial(validate_choice, allowed=THEME_NAMES), "NAME", "light, dark, or print for greyscale"
    )
    background: str | None = define_option(
        None, _validate_background, "COLOUR", "such as navy or '#fdf6e3', or transparent"
    )
    size: tuple[int, int] = define_option((960, 540), _validate_size, "WxH", "in pixels (default: 960x540)")
    title: str = define_option("", _normalize_text, "TITLE", "a line above the picture")
    cluster_names: tuple[str, ...] | None = define_option(None, _validate_names, "NAME ...", "one for each cluster")
    hide: frozenset[str] = define_option(frozenset(), _validate_parts, "PART ...", ", ".join(PART_NAMES))
    show: frozenset[str] = define_option(
        frozenset(), _validate_parts, "PART ...", "the same names, for parts that are off by default"
    )
    speed: float = define_option(
        1.0, partial(validate_float, minimum=0.1, maximum=20), "FACTOR", "2 plays twice as fast"
    )
    duration: float | None = define_option(
        None, partial(validate_float, minimum=1, maximum=600), "SECONDS", "the length of an animation"
    )
    point: int | str | None = define_option(
        None, _validate_point, "ROW", "show this point's distances, by name or index from 0"
    )
    view: tuple[str | int, ...] | Embedding | None = define_option(
        None, _validate_view, "NAME ...", "draw on two columns, three in 3-D, or a file's two, as from t-SNE"
    )
    xlim: tuple[float, float] | None = define_option(None, _validate_range, "LOW,HIGH", "the range of the x axis")
    ylim: tuple[float, float] | None = define_option(None, _validate_range, "LOW,HIGH", "the range of the y axis")
    language: MessageCatalog = define_option(
        ENGLISH, _validate_language, "CODE", f"{', '.join(LANGUAGES)}, or the path of a catalogue"
    )
    objective: str = define_option("", _normalize_text, "NAME", "what to call the inertia, such as WCSS")
    first_cluster: int = define_option(
        0, partial(validate_integer, minimum=0, maximum=1), "N", "the number of the first cluster: 0 or 1"
    )
    colors: tuple[str, ...] = define_option(
        (), _validate_colors, "COLOUR ...", "one for each cluster, such as teal or '#8c1515'"
    )
    # The default ships with matplotlib, so pictures are the same on every machine.
    font: str = define_option("DejaVu Sans", _validate_font, "FAMILY", "an installed font family")
    text_size: float = define_option(
        1.0, partial(validate_float, minimum=0.5, maximum=2), "FACTOR", "1.2 makes text a fifth larger"
    )
    captions: tuple[tuple[int, str], ...] = define_option((), _validate_step_texts, "", "custom captions, by step")
    headlines: tuple[tuple[int, str], ...] = define_option((), _validate_step_texts, "", "custom headlines, by step")
    annotations: tuple[Annotation, ...] = define_option((), _validate_annotations, "", "callouts on the plot")

    rotation: tuple[float, float] = (0.0, 0.0)  # degrees added to the azimuth and elevation of a 3-D view
    # The options named in the call. If one does not apply, the caller is told; a style's is ignored silently.
    explicit: frozenset[str] = frozenset()
    measure_text: TextMeasurer | None = field(default=None, compare=False)  # replaces matplotlib's, in a browser

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> DisplayOptions:
        """Return the current style, overridden by the `keywords` of a call."""
        return DEFAULTS.current.merge_keywords(keywords, explicit=True) if keywords else DEFAULTS.current

    def merge_keywords(self, keywords: Mapping[str, Any], explicit: bool = False) -> DisplayOptions:
        """Validate `keywords` and return these options overridden by those that are not None."""
        for name in keywords:
            validate_choice("A display option", name, OPTION_SPECS)
        names = [name for name, value in keywords.items() if value is not None]
        values = {name: OPTION_SPECS[name].validate(name, keywords[name]) for name in names}
        if "speed" in values and "duration" in values:
            raise InputError("Give speed or duration, not both.")
        if "speed" in values:
            values["duration"] = None
        if "title" in keywords:
            values.setdefault("title", "")
        # `show` takes precedence, so that hide="panels", show="caption" keeps the caption.
        show, hide = values.get("show", frozenset()), values.get("hide", frozenset())
        values |= {"show": (self.show - hide) | show, "hide": (self.hide | hide) - show}
        return replace(self, **values, explicit=self.explicit.union(names if explicit else ()))

    def is_visible(self, part: str, default: bool = True) -> bool:
        return part in self.show or (default and part not in self.hide)

    def hide_parts(self, *parts: str) -> DisplayOptions:
        return replace(self, show=self.show - set(parts), hide=self.hide | set(parts))

    def validate_captions(self, step_count: int) -> None:
        """Raise `InputError` if explicit `captions`, `headlines` or `annotations` name a step that is out of range."""
        for name in sorted(self.explicit.intersection(STEP_TEXT_OPTIONS)):
            for step, _ in getattr(self, name):
                validate_integer(f"Each step in {name}", step, -step_count, step_count - 1)
        for annotation in self.annotations if "annotations" in self.explicit else ():
            for step in annotation.steps if isinstance(annotation.steps, tuple) else ():
                validate_integer("Each step in annotations", step, -step_count, step_count - 1)

    def select_annotations(self, step: int, step_count: int) -> tuple[int, ...]:
        """Return the indices of the `annotations` that the step at index `step` shows."""

        def has_step(steps: tuple[int, ...] | slice | None) -> bool:
            if isinstance(steps, tuple):
                return step >= 0 and (step in steps or step - step_count in steps)
            return step in range(step_count)[steps or slice(None)]

        return tuple(index for index, annotation in enumerate(self.annotations) if has_step(annotation.steps))

    def resolve_captions(self, step_count: int) -> dict[int, str]:
        """Return the custom captions that are in range, by non-negative step index."""
        return _resolve_step_texts(self.captions, step_count)

    def resolve_headlines(self, step_count: int) -> dict[int, str]:
        """Return the custom headlines that are in range, by non-negative step index."""
        return _resolve_step_texts(self.headlines, step_count)

    @cached_property
    def translator(self) -> Translator:
        return Translator(self.language, self.first_cluster, self.objective)


def _resolve_step_texts(texts: Iterable[tuple[int, str]], step_count: int) -> dict[int, str]:
    return {step % step_count: text for step, text in texts if -step_count <= step < step_count}


OPTION_SPECS: dict[str, OptionSpec] = {
    option.name: option.metadata["spec"] for option in fields(DisplayOptions) if option.metadata
}


class OptionKeywords(TypedDict, total=False):
    """The types that `**options` accepts, for editors and type checkers."""

    theme: str
    background: Any
    size: tuple[int, int]
    title: str | None
    cluster_names: Iterable[str] | None
    hide: str | Iterable[str]
    show: str | Iterable[str]
    speed: float
    duration: float | None
    point: int | str | None
    view: Sequence[str | int] | ArrayLike | None
    xlim: tuple[float, float] | None
    ylim: tuple[float, float] | None
    language: str | PathLike[str]
    objective: str | None
    first_cluster: int
    colors: Iterable[Any] | None
    font: str | None
    text_size: float
    captions: Mapping[int, str] | None
    headlines: Mapping[int, str] | None
    annotations: Iterable[Annotation] | None


class Defaults:
    """The options set by `style`: `shared` by the whole process, or `local` to a thread or task."""

    def __init__(self) -> None:
        self.shared = DisplayOptions()
        self.local: ContextVar[DisplayOptions | None] = ContextVar("style", default=None)

    @property
    def current(self) -> DisplayOptions:
        return self.local.get() or self.shared


DEFAULTS = Defaults()


def filter_supported_options(
    options: DisplayOptions, picture: str, parts: Collection[str], unused: Collection[str] = ()
) -> DisplayOptions:
    """Return the options for a `picture` that has `parts` and ignores the `unused` options.

    Warn for each explicit option that has no effect.
    """
    shown, hidden = options.show - DEFAULTS.current.show, options.hide - DEFAULTS.current.hide
    unsupported = {
        "show": shown - set(parts) - (set(PANELS) if shown >= set(PANELS) else set()),
        "hide": hidden if hidden.isdisjoint(parts) else frozenset(),
    }
    for name, names in unsupported.items():
        if names and name in options.explicit:
            supported = ", ".join(map(repr, sorted(parts)))
            warn_caller(f"{name}={min(names)!r} does not apply to {picture}, whose parts are {supported}.")
    return reset_options(replace(options, show=options.show & set(parts)), picture, unused)


def reset_options(options: DisplayOptions, picture: str, unused: Collection[str]) -> DisplayOptions:
    """Reset the `unused` options to their defaults. Warn that each explicit one does not apply to `picture`."""
    for name in sorted(options.explicit & set(unused)):
        warn_caller(f"{name} does not apply to {picture}.")
    defaults = {name: getattr(DisplayOptions, name) for name in unused}
    return replace(options, explicit=options.explicit - set(unused), **defaults)
