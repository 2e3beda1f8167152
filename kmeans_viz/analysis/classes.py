"""`Run.compare_classes`: known classes, their counts in each cluster, and the scores, text and figure of those."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple, Unpack

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from scipy.optimize import linear_sum_assignment

from kmeans_viz import limits
from kmeans_viz.algorithms.snapshot import NOISE
from kmeans_viz.arrays import Ints
from kmeans_viz.data.columns import find_columns, format_label
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import Animation, Scene, StepText
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MIN_TEXT_SCALE, MarkBuilder, build_rounded_box
from kmeans_viz.graphics.page import Page, StaticLayer
from kmeans_viz.graphics.theme import choose_text_color
from kmeans_viz.i18n.characters import measure_terminal_width, pad_left, replace_surrogates, replace_unprintable
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.captions import describe_dropped_rows
from kmeans_viz.options import RESULT_PARTS, DisplayOptions, OptionKeywords, filter_supported_options
from kmeans_viz.result import SteppedResult
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, draw_heading, get_heading_height
from kmeans_viz.views.composer import ChartColumn, PageSpec, compose_page
from kmeans_viz.views.grid import Cell, ChartView
from kmeans_viz.views.pages import compose_result_page
from kmeans_viz.views.scatter.plot import Overrides
lazy from kmeans_viz.views.axes_adapter import plot_page

# Fewer than a numeric column's markers, because "None" and "-" are plausible class names.
MISSING_CLASS_MARKERS = ("", "NA", "N/A", "NaN", "?")

MAX_WORKED_SIDE = 6  # a table with more rows or columns has no arithmetic in its report
MAX_PRINTED_SIDE = 20

TABLE_FRACTION = 0.42
MIN_TWO_PANEL_INCHES = 5
MAX_RINGS = 600
MAX_CELL_HEIGHT, MIN_TEXT_SIZE = 64, 7


def load_class_column(dataset: Dataset, column: str | int, parameter: str) -> pd.Series[Any]:
    """Return a column or named index of the input, by name or position. Errors name `parameter`."""
    frame = dataset.create_frame()
    index_names = [name for name in frame.index.names if name is not None]
    names = [format_label(name) for name in (*frame.columns, *index_names)]
    try:
        (position,) = find_columns([column], names)
    except InputError:
        raise InputError(f"{parameter} names {column!r}, but the data's columns are {str(names)[1:-1]:.400}.") from None
    if position < frame.shape[1]:
        values = frame.iloc[:, position]
    else:
        values = frame.index.get_level_values(
            frame.index.names.index(index_names[position - frame.shape[1]])
        ).to_series()
    # Spaces around a file's cells would split a class into two that look the same.
    values = values.astype(object).map(lambda value: value.strip() if isinstance(value, str) else value)
    return values.mask(values.isin(MISSING_CLASS_MARKERS)).rename(names[position])


def load_classes(dataset: Dataset, classes: Any) -> pd.Series[Any]:
    """Return the class of each input row, given a column's name or position, or the classes by row or by name."""
    if isinstance(classes, str | Integral):
        return load_class_column(dataset, classes if isinstance(classes, str) else int(classes), "classes")
    if isinstance(classes, Mapping | pd.Series) and dataset.names is not None:
        by_name, names = pd.Series(classes), dataset.create_frame().index
        if not pd.api.types.is_numeric_dtype(names) and by_name.index.is_unique and names.isin(by_name.index).all():
            classes = by_name.reindex(names)
    is_sequence = isinstance(classes, Iterable) and not isinstance(classes, Mapping | set)
    values = np.asarray(list(classes) if is_sequence and not hasattr(classes, "shape") else classes, object)
    if values.shape not in ((dataset.input_row_count,), (dataset.input_row_count, 1)):
        actual = f"shape {values.shape}" if values.ndim else f"this {type(classes).__name__}"
        raise InputError(
            f"classes must be a column's name, or one label for each of the {dataset.input_row_count:,} rows, "
            f"not {actual}."
        )
    return pd.Series(values.ravel(), name=getattr(classes, "name", None))


class PairCounts(NamedTuple):
    """The numbers of pairs of points that share their cluster and class, their cluster, their class, and of all."""

    both: int
    same_cluster: int
    same_class: int
    total: int

    @property
    def expected(self) -> float:
        """The mean of `both` over random labelings with the same sizes."""
        return self.same_cluster * self.same_class / (self.total or 1)

    @property
    def maximum(self) -> float:
        return (self.same_cluster + self.same_class) / 2


@dataclass(frozen=True, eq=False)
class Contingency:
    """The number of points of each class (column) in each cluster (row). Noise is one more cluster, in the last row.

    The first `match_count` rows and columns are paired one to one, so that the most points are on the diagonal.
    """

    counts: Ints
    clusters: list[int]  # of each row; may end with NOISE
    classes: list[Any]  # of each column
    name: str  # of the classes as a whole, or ""
    match_count: int
    points: Ints  # the indices of the points that have a class
    point_rows: Ints  # the row of each of `points`
    point_columns: Ints

    @classmethod
    def from_labels(cls, labels: Ints, classes: pd.Series[Any]) -> Contingency:
        """Count the cluster `labels` against `classes`, which both have an entry for each point."""
        try:
            codes, categories = pd.factorize(classes, sort=True)
        except TypeError:
            raise InputError("Each label in classes must be one number or string.") from None
        if not 1 <= len(categories) <= limits.MAX_K:
            raise InputError(f"classes must have from 1 to {limits.MAX_K} different labels, not {len(categories):,}.")
        points = np.flatnonzero(codes >= 0)
        clusters, rows = np.unique(np.where(labels < 0, NOISE, labels)[points], return_inverse=True)
        shape = len(clusters), len(categories)
        counts = np.bincount(rows * shape[1] + codes[points], minlength=shape[0] * shape[1]).reshape(shape)

        noise_rows = [0] if clusters[0] == NOISE else []
        matched_rows, matched_columns = linear_sum_assignment(counts[len(noise_rows) :], maximize=True)
        row_order = list(
            dict.fromkeys([*matched_rows + len(noise_rows), *range(len(noise_rows), shape[0]), *noise_rows])
        )
        column_order = list(dict.fromkeys([*matched_columns, *range(shape[1])]))
        return cls(
            counts[np.ix_(row_order, column_order)],
            clusters[row_order].tolist(),
            categories[column_order].tolist(),
            "" if classes.name is None else format_label(classes.name),
            len(matched_rows),
            points,
            np.argsort(row_order)[rows],
            np.argsort(column_order)[codes[points]],
        )

    @property
    def mismatched_points(self) -> Ints:
        """The indices of the points that are not in the cluster that is paired with their class."""
        return self.points[(self.point_rows != self.point_columns) | (self.point_rows >= self.match_count)]

    @property
    def purity(self) -> float:
        return float(self.counts.max(axis=1).sum() / len(self.points))

    @cached_property
    def pair_counts(self) -> PairCounts:
        counts = self.counts.astype(np.int64)
        groups = counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum(keepdims=True)
        return PairCounts(*(int((sizes * (sizes - 1) // 2).sum()) for sizes in groups))

    @property
    def adjusted_rand_index(self) -> float:
        """Hubert and Arabie, 1985. Identical partitions score 1, even where the formula gives 0 / 0."""
        pairs = self.pair_counts
        return 1.0 if pairs.both == pairs.maximum else (pairs.both - pairs.expected) / (pairs.maximum - pairs.expected)

    @property
    def normalized_mutual_information(self) -> float:
        """The mutual information divided by the arithmetic mean of the two entropies, as in scikit-learn."""
        if self.pair_counts.both == self.pair_counts.maximum:
            return 1.0
        entropy_sum = _compute_entropy(self.counts.sum(axis=0)) + _compute_entropy(self.counts.sum(axis=1))
        return max(2 * (entropy_sum - _compute_entropy(self.counts)) / entropy_sum, 0.0)


def _compute_entropy(counts: Ints) -> float:
    probabilities = counts[counts > 0] / counts.sum()
    return float(-probabilities @ np.log(probabilities))


def list_row_names(table: Contingency, context: RunContext) -> list[str]:
    noise = context.translator.format_message("noise")
    return [noise if cluster == NOISE else context.get_cluster_name(cluster) for cluster in table.clusters]


def format_class_name(value: object) -> str:
    """Return a class as one line of text. A missing value turns a column of integers into floats, which this undoes."""
    label = int(value) if isinstance(value, float) and value.is_integer() else value
    return " ".join(replace_surrogates(format_label(label)).split())


def generate_text(table: Contingency, context: RunContext) -> StepText:
    translator, point_count = context.translator, len(table.points)
    headline = translator.format_plural(
        "Clusters match classes for {count} of {n} point",
        "Clusters match classes for {count} of {n} points",
        point_count,
        count=translator.format_integer(point_count - len(table.mismatched_points)),
    )
    scores = translator.format_message(
        "The adjusted Rand index is {ari}, the normalised mutual information is {nmi} and the purity is {purity}.",
        ari=translator.format_fixed(table.adjusted_rand_index),
        nmi=translator.format_fixed(table.normalized_mutual_information),
        purity=translator.format_fixed(table.purity),
    )
    scale = translator.format_message("For each score, higher is better and 1 is the best.")
    return StepText(headline, translator.join_sentences(scores, scale))


def generate_footnotes(table: Contingency, context: RunContext) -> list[str]:
    """Return a sentence for each kind of row that the scores omit or treat specially."""
    translator, dataset, footnotes = context.translator, context.dataset, []
    if dropped := describe_dropped_rows(context):
        footnotes.append(dropped)
    if count := len(dataset.points) - len(table.points):
        footnotes.append(
            translator.format_plural(
                "{n} point has no class, and is not scored.", "{n} points have no class, and are not scored.", count
            )
        )
    if table.clusters[-1] == NOISE:
        footnotes.append(
            translator.format_plural(
                "The scores count the {n} noise point as one more cluster.",
                "The scores count the {n} noise points as one more cluster.",
                table.counts[-1].sum(),
            )
        )
    if table.name in dataset.columns:
        footnotes.append(
            translator.format_message(
                "The column {name} was also clustered, which can raise the scores.", name=table.name
            )
        )
    return footnotes


def format_report(table: Contingency, context: RunContext) -> str:
    """Return the scores, the table and the footnotes, with the arithmetic if the table is small."""
    lines = [generate_text(table, context).format_paragraph(context.translator)]
    if max(table.counts.shape) <= MAX_PRINTED_SIDE:
        lines += _format_table(table, context)
    if max(table.counts.shape) <= MAX_WORKED_SIDE:
        lines += _format_arithmetic(table, context)
    return "\n".join([*lines, *generate_footnotes(table, context)])


def _format_table(table: Contingency, context: RunContext) -> list[str]:
    translator = context.translator
    rows = [[translator.format_message("cluster"), *map(format_class_name, table.classes)]]
    for name, counts in zip(list_row_names(table, context), table.counts, strict=True):
        rows.append([name, *map(translator.format_integer, counts)])
    widths = [2 + max(map(measure_terminal_width, column)) for column in zip(*rows, strict=True)]
    return ["".join(map(pad_left, row, widths, strict=True)) for row in rows]


def _format_arithmetic(table: Contingency, context: RunContext) -> list[str]:
    translator, pairs = context.translator, table.pair_counts
    both, same_cluster, same_class, total = map(translator.format_integer, pairs)
    maxima = " + ".join(map(translator.format_integer, table.counts.max(axis=1)))
    purity = f"({maxima}) / {translator.format_integer(len(table.points))} = {translator.format_fixed(table.purity, 3)}"
    lines = [
        translator.format_message("Purity, from the largest count in each row: {equation}", equation=purity),
        translator.format_message(
            "Pairs of points: {total} in all, {same_cluster} in the same cluster, {same_class} in the same class, "
            "and {both} in both.",
            total=total,
            same_cluster=same_cluster,
            same_class=same_class,
            both=both,
        ),
    ]
    if pairs.maximum == pairs.expected:
        return lines
    expected, index = translator.format_number(pairs.expected, 6), translator.format_fixed(table.adjusted_rand_index, 3)
    chance = f"{same_cluster} × {same_class} / {total} = {expected}"
    equation = f"({both} − {expected}) / (({same_cluster} + {same_class}) / 2 − {expected}) = {index}"
    return [
        *lines,
        translator.format_message("Pairs expected in both by chance: {equation}", equation=chance),
        translator.format_message("Adjusted Rand index: {equation}", equation=equation),
    ]


class ClassComparison(SteppedResult):
    """A clustering scored against known classes, over the rows that were clustered and have a class.

    Noise counts as one more cluster, as it does when scikit-learn is given `Run.labels`.

    Attributes
    ----------
    adjusted_rand_index, normalized_mutual_information : float
        As in scikit-learn.
    purity : float
        The fraction of the points that have the most common class of their cluster.
    """

    def __init__(self, context: RunContext, classes: Any) -> None:
        point_classes = load_classes(context.dataset, classes).iloc[context.dataset.rows]
        self._context, self._table = context, Contingency.from_labels(context.trace.compute_labels(), point_classes)
        self.adjusted_rand_index, self.purity = self._table.adjusted_rand_index, self._table.purity
        self.normalized_mutual_information = self._table.normalized_mutual_information

    @property
    def contingency(self) -> pd.DataFrame:
        """The count of each class (column) in each cluster (row), with matches on the diagonal. Noise is row -1."""
        table, options = self._table, self._context.apply_options(self._resolve_options({})).options
        names = options.cluster_names or range(options.first_cluster, options.first_cluster + self._context.trace.k)
        index = pd.Index([-1 if cluster == NOISE else names[cluster] for cluster in table.clusters], name="cluster")
        return pd.DataFrame(table.counts, index, pd.Index(table.classes, name=table.name or "class"), copy=True)

    def plot(self, ax: Axes | None = None, **options: Unpack[OptionKeywords]) -> Figure:  # type: ignore[override]
        """Plot the table beside the clusters, with a ring around each point that is off the diagonal.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Draw inside these axes. If they are narrower than 5 inches, they get only the table, as with hide="points".
        **options
            Display options; see `style`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if not isinstance(ax, Axes) or ax.bbox.width >= MIN_TWO_PANEL_INCHES * ax.figure.dpi:
            return super().plot(0, ax, **options)
        table_options = self._resolve_options(options).hide_parts("points")
        return plot_page(partial(self._render_step, 0), table_options, ax, is_single_chart=True)

    def __repr__(self) -> str:
        return replace_unprintable(format_report(self._table, self._context.apply_options(self._resolve_options({}))))

    def _build_animation(self, options: DisplayOptions) -> Animation:
        options = filter_supported_options(
            options, "a comparison with classes", RESULT_PARTS | {"switches"}, ("point",)
        )
        context = self._context.apply_options(options)
        text = generate_text(self._table, context)
        return Animation(
            [text],
            options,
            lambda: text.format_paragraph(context.translator),
            lambda scene_options: Scene(_compose_page(self._table, context.apply_options(scene_options))),
            sources=[context.dataset.source],
        )


def _compose_page(table: Contingency, context: RunContext) -> Page:
    translator, mismatched, footnotes = context.translator, table.mismatched_points, generate_footnotes(table, context)
    if not context.options.is_visible("points"):
        view = ChartView(context, lambda page, box: _add_table_panel(page, box, table, context))
        return compose_page(PageSpec([Cell(view)], footnotes=footnotes), context.options)
    ringed = mismatched[:: len(mismatched) // (MAX_RINGS + 1) + 1]
    if len(ringed) and context.options.is_visible("switches"):
        note = translator.format_message("A ring marks each point that is off the table's diagonal.")
        if len(ringed) < len(mismatched):
            note = translator.format_message("Rings mark a sample of the points that are off the table's diagonal.")
        footnotes.insert(0, note)
    overrides = Overrides(switches=(ringed, np.full(len(ringed), NOISE)), hidden_layers=frozenset({"cells"}))
    charts = ChartColumn(1, lambda page, boxes: _add_table_panel(page, boxes[0], table, context), TABLE_FRACTION)
    return compose_result_page([context], footnotes, charts, overrides=overrides)


def _add_table_panel(page: Page, box: Box, table: Contingency, context: RunContext) -> None:
    """Add the counts. A diagonal cell has its cluster's color, and another cell is darker the more points it has."""
    translator, typesetter, (row_count, column_count) = context.translator, page.typesetter, table.counts.shape
    row_names, column_names = list_row_names(table, context), list(map(format_class_name, table.classes))
    margin = min(max(typesetter.measure_width(name, SMALL_TEXT_SIZE, True) for name in row_names) + 14, 0.3 * box.width)
    width, top = (box.width - margin) / column_count, box.top + get_heading_height(box)
    name_width = max(typesetter.measure_width(name, SMALL_TEXT_SIZE) for name in column_names)
    is_rotated = width - 4 < min(MIN_TEXT_SCALE * name_width, 76)
    fitted_size = SMALL_TEXT_SIZE * float(np.clip((width - 4.5) / name_width, MIN_TEXT_SCALE, 1))  # of the widest name
    name_size = min(SMALL_TEXT_SIZE if is_rotated else fitted_size, 0.8 * width)
    header_height = min(name_width * name_size / SMALL_TEXT_SIZE + 8, 0.35 * (box.bottom - top)) if is_rotated else 28
    top += header_height
    height = min((box.bottom - top) / row_count, MAX_CELL_HEIGHT)
    count_width = typesetter.measure_width(translator.format_integer(table.counts.max()), 1, True)
    count_size, gap = min(22, 0.7 * height, 0.85 * width / count_width), min(1.5, width / 12, height / 12)

    def draw_labels(builder: MarkBuilder) -> None:
        description, color = translator.format_message("a row for each cluster"), builder.theme.foreground
        draw_heading(builder, box, table.name or translator.format_message("Classes"), description)
        for row, name in enumerate(row_names if 0.8 * height >= MIN_TEXT_SIZE else ()):
            xy = box.left + margin - 8, top + (row + 0.5) * height
            builder.add_text(
                xy,
                name,
                min(SMALL_TEXT_SIZE, 0.8 * height),
                color,
                "right",
                bold=True,
                center_vertically=True,
                max_width=margin - 10,
            )
        for column, name in enumerate(column_names if name_size >= MIN_TEXT_SIZE else ()):
            xy = box.left + margin + (column + 0.5) * width, top - 7
            if is_rotated:
                builder.add_text(
                    xy, name, name_size, color, center_vertically=True, rotated=True, max_width=header_height - 7
                )
            else:
                builder.add_text(xy, name, name_size, color, "center", max_width=width - 4)

    def draw_cells(builder: MarkBuilder) -> None:
        theme = builder.theme
        for (row, column), count in np.ndenumerate(table.counts):
            is_match = row == column < table.match_count
            if not (count or count_size >= MIN_TEXT_SIZE):
                continue
            color = theme.get_gray(0.12 + 0.3 * count / table.counts.max() if count else 0.03)
            color = theme.get_color(table.clusters[row]) if is_match else color
            left, cell_top = box.left + margin + column * width, top + row * height
            shape = build_rounded_box(left + gap, cell_top + gap, width - 2 * gap, height - 2 * gap, 2 * gap)
            builder.add_polygons([shape], color)
            if count_size >= MIN_TEXT_SIZE:
                xy, text = (left + width / 2, cell_top + height / 2), translator.format_integer(count)
                text_color = choose_text_color(color) if count or is_match else theme.muted
                builder.add_text(xy, text, count_size, text_color, "center", is_match, center_vertically=True)

    page.add_panel("contingency", box, StaticLayer("labels", draw_labels), StaticLayer("counts", draw_cells))
