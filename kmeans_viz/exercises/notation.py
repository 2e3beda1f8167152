"""Format numbers, coordinates, arithmetic and names for worked tables, worksheets and feedback."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.arrays import Floats
from kmeans_viz.i18n.characters import remove_invisible_characters
from kmeans_viz.i18n.translator import Translator, format_fixed, format_number
from kmeans_viz.model.context import RunContext

MAX_COLUMNS = 4  # coordinates written for one point
MAX_TERMS = 15  # terms written in one sum
MAX_DECIMALS = 12
MAX_NAME_LENGTH = 40


def choose_decimals(magnitude: float) -> int:
    """Return 2, or more if `magnitude` needs more decimals to show three significant digits."""
    return max(2, 2 - math.floor(math.log10(magnitude))) if magnitude > 0 else 2


def choose_distance_decimals(distances: Floats, is_nearest: NDArray[np.bool_]) -> int:
    """Return enough decimals that only true ties print alike. Both arrays have shape (points, centroids)."""
    if distances.max() >= 1 and is_exact(distances, 0):
        return 0
    min_decimals = choose_decimals(float(distances.max()))
    pairs = list(zip(distances.min(axis=1), np.where(is_nearest, np.inf, distances).min(axis=1), strict=True))
    for decimals in range(min_decimals, min_decimals + 4):
        if all(format_decimal(first, decimals) != format_decimal(second, decimals) for first, second in pairs):
            break
    return decimals


def is_exact(values: Floats | float, decimals: int) -> bool:
    """Return whether rounding to `decimals` changes `values` only by floating-point error."""
    if decimals > MAX_DECIMALS:
        return False
    tolerance = 10.0 ** -(decimals + 7) + 1e-15 * np.abs(values)
    return bool((np.abs(np.round(values, decimals) - values) <= tolerance).all())


def format_decimal(value: float, decimals: int) -> str:
    """Format `value` with `decimals` digits after the point, unlocalized. Extreme values use an exponent."""
    if decimals > MAX_DECIMALS or abs(value) >= 1e15:
        return format_number(value).replace(",", "")
    return format_fixed(value, decimals)


def format_localized(context: RunContext, value: float, decimals: int) -> str:
    """Format `value` as `format_decimal` does, with the decimal mark of `context`."""
    return context.translator.localize_number(format_decimal(value, decimals))


def format_trimmed(value: float, decimals: int) -> str:
    """Format `value` as `format_decimal` does, without trailing zeros."""
    text = format_decimal(value, decimals)
    return text.rstrip("0").removesuffix(".") if "." in text and "e" not in text else text


def format_inertia(context: RunContext, inertia: float) -> str:
    """Format `inertia` with four significant digits, or with two decimals from 100 to 1e6."""
    if inertia <= context.compute_score_tolerance(0):
        return context.translator.format_integer(0)
    if 100 <= inertia < 1e6:
        return context.translator.localize_number(format_trimmed(inertia, 2))
    return context.translator.format_number(inertia)


def join_items(translator: Translator, items: Iterable[str]) -> str:
    """Join `items` with the separator of coordinates, which cannot be mistaken for a decimal comma."""
    texts = list(items)
    return texts[0] if len(texts) == 1 else translator.format_tuple(texts)[1:-1]


class Notation:
    """Formats coordinates and their means with a fixed number of decimals for each column.

    Parameters
    ----------
    points : ndarray of shape (n, d)
        The data that determines the decimals: enough to write each column exactly, where a few more suffice.
    translator : Translator
        Supplies the decimal mark and the separators.
    """

    def __init__(self, points: Floats, translator: Translator) -> None:
        self.translator = translator
        self.decimals: list[int] = []
        for column in points[:: len(points) // 1000 + 1, :MAX_COLUMNS].T:
            minimum = choose_decimals(float(np.ptp(column)) or abs(column[0]))
            exact_decimals = (decimals for decimals in range(minimum, minimum + 3) if is_exact(column, decimals))
            self.decimals.append(next(exact_decimals, minimum))

    @classmethod
    def from_context(cls, context: RunContext) -> Notation:
        """Return the notation for coordinates in data units."""
        return cls(context.dataset.points, context.translator)

    def format_point(self, values: Floats, extra_decimals: int = 0) -> str:
        """Format the first `MAX_COLUMNS` coordinates as a tuple, with an ellipsis for the rest."""
        texts = [self._format_value(value, axis, extra_decimals) for axis, value in enumerate(values[:MAX_COLUMNS])]
        return self.translator.format_tuple(texts if len(texts) == len(values) else [*texts, "…"])

    def format_center_arithmetic(self, members: Floats, center_name: str) -> list[str]:
        """Format the calculation of the center of `members`, one string for each of the first `MAX_COLUMNS` columns."""
        format_column = self._format_median if center_name == "median" else self._format_mean
        return [format_column(values, axis) for axis, values in enumerate(members.T[:MAX_COLUMNS])]

    def _format_mean(self, values: Floats, axis: int) -> str:
        """Return, for example, "(8 + 5 + 7 + 6 + 4) / 5 = 6"."""
        first, *others = self._format_terms(values, axis)
        if not others:
            return first
        total = " + ".join([first, *(f"({term})" if term[0] == "−" else term for term in others)])
        count = self.translator.format_integer(len(values))
        return f"({total}) / {count} {self._format_result(float(values.mean()), axis)}"

    def _format_median(self, values: Floats, axis: int) -> str:
        """Return, for example, "median(4, 5, 8) = 5"."""
        terms = join_items(self.translator, self._format_terms(np.sort(values), axis))
        call = self.translator.format_message("median({values})", values=terms)
        return f"{call} {self._format_result(float(np.median(values)), axis)}"

    def _format_terms(self, values: Floats, axis: int) -> list[str]:
        if len(values) > MAX_TERMS:
            return [*self._format_terms(values[:3], axis), "…", self._format_value(values[-1], axis)]
        return [self._format_value(value, axis) for value in values]

    def _format_result(self, value: float, axis: int) -> str:
        return f"{'=' if is_exact(value, self.decimals[axis]) else '≈'} {self._format_value(value, axis)}"

    def _format_value(self, value: float, axis: int, extra_decimals: int = 0) -> str:
        return self.translator.localize_number(format_trimmed(value, self.decimals[axis] + extra_decimals))


def normalize_name(name: str) -> str:
    """Return `name` on one line, without invisible characters, truncated to `MAX_NAME_LENGTH`."""
    name = " ".join(remove_invisible_characters(name).split())
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 1]}…"


def format_cluster_label(context: RunContext, cluster: int) -> str:
    """Return the normalized name or number of `cluster`."""
    return normalize_name(context.get_cluster_name(cluster))


def get_point_id(context: RunContext, point: int) -> str | None:
    """Return the name or id of `point`, or None if it has neither or they are hidden."""
    if context.visible_names is not None:
        return normalize_name(context.visible_names[point])
    number = context.get_visible_id(point)
    return None if number is None else str(number)


def format_point_label(context: RunContext, point: int) -> str:
    """Return the visible name or id of `point`, else its coordinates if there are at most two, else its row."""
    if (point_id := get_point_id(context, point)) is not None:
        return point_id
    values = context.dataset.points[point]
    if len(values) <= 2 and not context.dataset.is_distance_matrix:
        return Notation.from_context(context).format_point(values)
    return context.translator.format_message("row {row}", row=context.dataset.rows[point])


def format_point_phrase(context: RunContext, point: int) -> str:
    """Return a noun phrase for `point`, such as "B1", "the point (2, 5)" or "row 17"."""
    if context.visible_names is not None:
        return normalize_name(context.visible_names[point])
    if get_point_id(context, point) is None and not context.is_hand_sized:
        return context.translator.format_message("row {row}", row=context.dataset.rows[point])
    # Translators: stands inside sentences as {point}, as subject or object. Drop the article if it would inflect.
    return context.translator.format_message("the point {name}", name=format_point_label(context, point))
