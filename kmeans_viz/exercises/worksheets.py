"""Build worksheets and answer keys, and save them as HTML, Markdown or LaTeX.

A run has a worksheet if its spec declares `Capability.WORKED_TABLE`. The default sheets are those of k-means. Another
algorithm supplies its own with `register_worksheet`.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability
from kmeans_viz.errors import InputError, validate_boolean, validate_integer
from kmeans_viz.exercises import tables
from kmeans_viz.exercises.documents import (
    Block,
    Column,
    Grid,
    GridCell,
    Illustration,
    Section,
    Sheet,
    render_html_page,
    render_markdown,
)
from kmeans_viz.exercises.notation import (
    MAX_COLUMNS,
    Notation,
    format_cluster_label,
    format_point_label,
    get_point_id,
    join_items,
    normalize_name,
)
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.options import PANELS, DisplayOptions
lazy from kmeans_viz.exercises.latex import render_latex
lazy from kmeans_viz.export.formats import PathLike, replace_atomically, validate_output_path
lazy from kmeans_viz.export.images import render_compact_png
lazy from kmeans_viz.graphics.animation import Animation
lazy from kmeans_viz.graphics.page import FrameKey
lazy from kmeans_viz.views.pages import create_run_animation

MAX_CLUSTERS = 6
MIN_TABLE_COUNT = 4
CLASS_TABLE_COUNT = 6  # the same for every student, so that it does not reveal the iteration count
BLANK_LINE = "_" * 24
FULL_WIDTH_PX = 860  # at this width, an illustration's text prints slightly smaller than the page's
PIXEL_RATIO = 2  # about 240 dpi
DISTANCE_INSTRUCTIONS = {
    "euclidean": mark_translatable(
        "In each iteration, find the straight-line (Euclidean) distance from every point to every centroid."
    ),
    "squared": mark_translatable(
        "In each iteration, find the squared Euclidean distance from every point to every centroid."
    ),
    "manhattan": mark_translatable(
        "In each iteration, find the Manhattan distance from every point to every centroid."
    ),
    "cosine": mark_translatable(
        "In each iteration, find the cosine distance (one minus the cosine of the angle) "
        "from every point to every centroid."
    ),
}
UPDATE_INSTRUCTIONS = {
    "mean": mark_translatable(
        "Assign each point to the nearest centroid, and move each centroid to the mean of its points."
    ),
    "median": mark_translatable(
        "Assign each point to the nearest centroid, and move each centroid to the median of its points."
    ),
    "mean direction": mark_translatable(
        "Assign each point to the nearest centroid, and move each centroid to the mean direction of its points."
    ),
}
PARTITION_INSTRUCTIONS = {
    "mean": mark_translatable("Start with each centroid at the mean of its cluster."),
    "median": mark_translatable("Start with each centroid at the median of its cluster."),
    "mean direction": mark_translatable("Start with each centroid at the mean direction of its cluster."),
}

type SheetBuilder = Callable[[Task], Sheet]

_sheet_builders: dict[str, tuple[SheetBuilder, SheetBuilder]] = {}


@dataclass(frozen=True)
class Task:
    """The run that a sheet is about, and what the sheet asks for."""

    context: RunContext
    squared: bool
    iteration_limit: int | None  # None asks for the whole run
    student: str  # "" outside a class set

    @classmethod
    def from_arguments(cls, context: RunContext, squared: bool, iterations: int | None, student: str = "") -> Task:
        """Validate the arguments of `Run.worksheet`. Raise `InputError` if the run is too large to print."""
        (n, d), k = context.dataset.points.shape, context.trace.k
        if n > tables.MAX_ROWS or d > MAX_COLUMNS or k > MAX_CLUSTERS:
            raise InputError(
                f"A worksheet supports up to {tables.MAX_ROWS} points, {MAX_COLUMNS} columns and {MAX_CLUSTERS} "
                f"clusters, but this run has {n:,} points, {d:,} columns and {k} clusters. "
                "kv.datasets.exercise() generates a problem within these limits."
            )
        iteration_limit = None if iterations is None else validate_integer("iterations", iterations, 1)
        return cls(context, tables.validate_squared(context, squared), iteration_limit, student)

    @property
    def last_step(self) -> Step:
        """The last step that the task asks for."""
        return [step for step in self.context.steps if step.round_number <= (self.iteration_limit or np.inf)][-1]


def register_worksheet(spec: AlgorithmSpec, build_exercise: SheetBuilder, build_answer_key: SheetBuilder) -> None:
    """Use these functions instead of those for k-means to build the sheets for runs of `spec`."""
    _sheet_builders[spec.key] = build_exercise, build_answer_key


def write_worksheet(context: RunContext, path: PathLike, answers: bool, squared: bool, iterations: int | None) -> Path:
    """Write the run's exercise or answer key to `path`, and return the path. Implements `Run.worksheet`."""
    context.require_capability(Capability.WORKED_TABLE, "A worksheet")
    if not (context.options.title or context.supports(Capability.LLOYD_STEPS)):
        algorithm = context.translator.format_message(context.trace.spec.name)
        title = context.translator.format_message("{algorithm} by hand", algorithm=algorithm)
        context = context.apply_options(replace(context.options, title=title[:1].upper() + title[1:]))
    return write_tasks([Task.from_arguments(context, squared, iterations)], path, answers)


def write_tasks(tasks: Sequence[Task], path: PathLike, answers: bool) -> Path:
    """Write an exercise, or if `answers` an answer key, for each of `tasks` to one file, and return its path."""
    context = tasks[0].context
    build_exercise, build_key = _sheet_builders.get(context.trace.spec.key, (_build_exercise, _build_answer_key))
    build_sheet = build_key if validate_boolean("answers", answers) else build_exercise
    return write_sheets(map(build_sheet, tasks), path, context)


def write_sheets(sheets: Iterable[Sheet], path: PathLike, context: RunContext) -> Path:
    """Write `sheets` in the format of the suffix of `path`, which is validated before `sheets` is iterated.

    HTML embeds its images. Markdown and LaTeX link to images in a directory beside the file.
    """
    target = validate_output_path(path, (".html", ".md", ".tex"), context.dataset.source)
    sheets, options = list(sheets), context.options
    match target.suffix.lower():
        case ".html":
            text = render_html_page(sheets, get_sheet_title(options), options)
        case ".md":
            text = render_markdown(sheets, _save_illustrations(sheets, target))
        case _:
            text = render_latex(sheets, options, _save_illustrations(sheets, target))
    with replace_atomically(target) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return target


def _save_illustrations(sheets: Sequence[Sheet], target: Path) -> dict[Illustration, str]:
    """Save the illustrations and return their paths relative to `target`.

    Each file is named by its content hash, so it never replaces an image that an earlier sheet links to.
    """
    # LaTeX and Markdown both accept only ASCII letters, digits and hyphens in a path without escaping.
    stem = re.sub(r"[^A-Za-z0-9]+", "-", target.stem).strip("-") or "worksheet"
    directory, paths = target.resolve().parent / f"{stem}-pictures", {}
    if directory.exists() and not directory.is_dir():
        raise InputError(
            f"Cannot save {str(target)!r}: the path of its image directory, {directory.name!r}, is a file."
        )
    blocks = (block for sheet in sheets for section in sheet.sections for block in section.blocks)
    for illustration in (block for block in blocks if isinstance(block, Illustration)):
        name = f"{hashlib.sha256(illustration.png).hexdigest()[:16]}.png"
        directory.mkdir(exist_ok=True)
        with replace_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(illustration.png)
        paths[illustration] = f"{directory.name}/{name}"
    return paths


def get_sheet_title(options: DisplayOptions) -> str:
    """Return `options.title`, or the default title of a sheet."""
    return options.title or options.translator.format_message("k-means by hand")


def render_illustration(step: Step, width_fraction: float) -> Illustration:
    """Render the plot of `step` for `width_fraction` of the page's width."""
    context, is_blank = step.context, not step.iteration
    width, aspect_ratio = width_fraction * FULL_WIDTH_PX, 0.45 if context.projection.dimensions == 1 else 0.85
    hidden_parts = [part for part in (*PANELS, "formula") if is_blank or part != "headline"]
    size = round(width), round(width * aspect_ratio)
    options = replace(context.options.hide_parts(*hidden_parts), size=size, title="", point=None)
    if is_blank and options.is_visible("grid", context.projection.dimensions > 1):
        options = replace(options, show=options.show | {"grid"})  # an explicit grid is dark enough to photocopy
    png = render_step_png(create_run_animation(context.apply_options(options)), step.index)
    alt_text = context.translator.format_message("The points.") if is_blank else step.headline
    return Illustration(png, alt_text, width_fraction)


def render_step_png(animation: Animation, index: int) -> bytes:
    """Render step `index` at print resolution. An indexed PNG encodes several times faster than an RGB one."""
    display = animation.create_scene().render_frame(FrameKey(index))
    return render_compact_png(replace(display, zoom=PIXEL_RATIO * display.zoom))


def format_name_line(task: Task) -> str:
    """Return the line on which a student writes a name and a date."""
    translator = task.context.translator
    name = translator.format_message("Name: {name}", name=task.student or BLANK_LINE)
    date = translator.format_message("Date: {date}", date=BLANK_LINE[:12])
    return f"{name}\N{EM SPACE}\N{EM SPACE}{date}"


def describe_points(context: RunContext, goal: str) -> list[str]:
    """Return two paragraphs: `goal` with the names of the columns, and the list of points."""
    dataset, translator = context.dataset, context.translator
    if dataset.has_column_names:
        columns = translator.format_tuple(map(normalize_name, dataset.columns))
        goal = translator.join_sentences(
            goal, translator.format_message("Each point is given as {columns}.", columns=columns)
        )
    points = (
        _format_named_point(context, point).replace(" ", "\N{NO-BREAK SPACE}") for point in range(len(dataset.points))
    )
    return [goal, join_items(translator, points)]


def build_member_columns(step: Step) -> list[Column]:
    """Return the columns that name each cluster and list its points at `step`."""
    context, k = step.context, step.context.trace.k
    members = [tables.format_members(context, np.flatnonzero(step.point_labels == cluster)) for cluster in range(k)]
    heading = context.translator.format_message("Points")
    return [tables.build_cluster_column(context, k), Column.from_texts(heading, members, wraps=True)]


def describe_scaling(context: RunContext) -> str:
    """Return the instruction to convert to z-scores; "" unless the run is standardized."""
    if not context.scaling.standardized:
        return ""
    notation = Notation.from_context(context)
    return context.translator.format_message(
        "Measure in z-scores: subtract the mean, {mean}, and divide by the standard deviation, {deviation}.",
        mean=notation.format_point(context.scaling.offset),
        deviation=notation.format_point(context.scaling.scale),
    )


# The sheets of k-means


def _build_exercise(task: Task) -> Sheet:
    """Return the blank exercise. Only the table count of a long run, rounded up to even, depends on the result."""
    context, translator = task.context, task.context.translator
    round_count = context.trace.final_snapshot.iteration
    table_count = max(CLASS_TABLE_COUNT if task.student else MIN_TABLE_COUNT, round_count + round_count % 2)
    table_count = min(table_count, task.iteration_limit or table_count)

    blocks: list[Block] = [format_name_line(task), *_describe_problem(task)]
    table_note = translator.format_message("You may not need all the tables.") if table_count > 2 else ""
    if context.dataset.points.shape[1] <= 2:
        instruction = translator.format_message("Mark the centroids on the picture, and show how they move.")
        blocks += [translator.join_sentences(instruction, table_note), render_illustration(context.steps[0], 0.7)]
    elif table_note:
        blocks.append(table_note)
    if task.iteration_limit is None:
        meaning = translator.format_message(context.objective.description)
        questions = (
            translator.format_message("How many iterations did it take?"),
            # Translators: {meaning} is such as "sum of squared distances".
            translator.format_message("What is {the_objective} ({meaning}) at the end?", meaning=meaning),
        )
        blocks += [f"{question} {BLANK_LINE[:8]}" for question in questions]

    sections = [Section("", blocks)]
    if context.initial_labels is not None:
        grid = _build_blank_centroid_grid(context, translator.format_message("Centroid"))
        sections.append(Section(translator.format_message("Starting centroids"), [grid]))
    centroid_grid = _build_blank_centroid_grid(context, translator.format_message("New centroid"))
    for iteration in range(1, table_count + 1):
        title = tables.format_table_title(context, iteration, task.squared)
        sections.append(Section(title, [_build_blank_distance_grid(context, iteration), centroid_grid]))
    return Sheet(get_sheet_title(context.options), sections, task.student)


def _build_blank_distance_grid(context: RunContext, iteration: int) -> Grid:
    trace, translator, (n, d) = context.trace, context.translator, context.dataset.points.shape
    if iteration == 1 and context.initial_labels is None:
        subheadings = tables.format_centroid_subheadings(context, context.initial_centroids)
    else:
        blank_position = translator.format_tuple([BLANK_LINE[:4]] * d)
        subheadings = [tables.format_position_subheading(context, blank_position)] * trace.k
    cells, min_width_em = [GridCell()] * n, min(7, 21 // trace.k)
    distance_columns = [
        Column(tables.format_centroid_heading(context, cluster), cells, "center", subheading, min_width_em)
        for cluster, subheading in enumerate(subheadings)
    ]
    cluster_column = Column(translator.format_message("Cluster"), cells)
    return Grid(
        "", [*tables.build_point_columns(context, np.arange(n)), *distance_columns, cluster_column], is_blank=True
    )


def _build_blank_centroid_grid(context: RunContext, result_heading: str) -> Grid:
    cells = [GridCell("\n" * (context.dataset.points.shape[1] - 1))] * context.trace.k  # a line for each coordinate
    columns = [
        tables.build_cluster_column(context, context.trace.k),
        Column(context.translator.format_message("Points"), cells, min_width_em=8),
        Column(tables.format_center_heading(context), cells, min_width_em=19),
        Column(result_heading, cells, min_width_em=6),
    ]
    return Grid("", columns, is_blank=True)


def _build_answer_key(task: Task) -> Sheet:
    """Return the completed tables, with a plot of each step or, in a class set, of the result only."""
    context, translator = task.context, task.context.translator
    pictured_steps = () if task.student else context.steps
    illustrations = [render_illustration(step, 0.7) for step in pictured_steps[:1]]
    sections = [Section("", [*_describe_problem(task), *illustrations])]
    if context.initial_labels is not None:
        grid = tables.build_centroid_grid(context, context.initial_labels, context.initial_centroids, {})
        sections.append(Section(translator.format_message("Starting centroids"), [replace(grid, title="")]))
    for number in range(1, task.last_step.round_number + 1):
        distance_grid, *centroid_grids = tables.LloydIteration(context, number, task.squared).build_grids()
        illustrations = [
            render_illustration(step, 0.49)
            for step in pictured_steps
            if step.round_number == number and step.role in (PhaseRole.ASSIGN, PhaseRole.UPDATE)
        ]
        blocks: list[Block] = [replace(distance_grid, title=""), *centroid_grids, *illustrations]
        sections.append(Section(distance_grid.title, blocks))
    return Sheet(format_key_title(context.options, task.student), [*sections, _build_result_section(task)])


def format_key_title(options: DisplayOptions, student: str = "") -> str:
    """Return the title of an answer key, which names `student` if it is not empty."""
    title = get_sheet_title(options)
    if student:
        return options.translator.format_message("{title}: answer key for {student}", title=title, student=student)
    return options.translator.format_message("{title}: answer key", title=title)


def _build_result_section(task: Task) -> Section:
    context, translator, step = task.context, task.context.translator, task.last_step
    positions = map(Notation.from_context(context).format_point, step.centroids)
    columns = [*build_member_columns(step), Column.from_texts(translator.format_message("Centroid"), positions)]
    blocks: list[Block] = [Grid("", columns)]
    if task.student:
        blocks.append(render_illustration(step, 0.49))
    if step.role is not PhaseRole.DONE:
        return Section(translator.format_message("After iteration {number}", number=step.iteration), blocks)
    summary = translator.join_sentences(
        translator.format_plural("It took {n} iteration.", "It took {n} iterations.", context.trace.n_iter),
        tables.describe_inertia(context, step.score),
    )
    return Section(translator.format_message("Result"), [summary, *blocks])


def _describe_problem(task: Task) -> list[str]:
    """Return the paragraphs that state the goal, the points, the initialization and the rules."""
    context, translator = task.context, task.context.translator
    goal = translator.format_plural(
        "Use k-means to divide these points into {n} cluster.",
        "Use k-means to divide these points into {n} clusters.",
        context.trace.k,
    )
    return [*describe_points(context, goal), _describe_initialization(context), _describe_rules(task)]


def _format_named_point(context: RunContext, point: int) -> str:
    """Return the coordinates of `point` after its visible name, as in "A (2, 10)"."""
    name, values = get_point_id(context, point), context.dataset.points[point]
    position = Notation.from_context(context).format_point(values)
    if name is None:
        return position
    return f"{context.translator.isolate_text(name)} {position if len(values) > 1 else f'({position})'}"


def _describe_initialization(context: RunContext) -> str:
    trace, translator, initialization = context.trace, context.translator, context.initialization
    names = [format_cluster_label(context, cluster) for cluster in range(trace.k)]
    if context.initial_labels is not None:
        sentences = [translator.format_message(PARTITION_INSTRUCTIONS[trace.metric.center_name])]
        for cluster, name in enumerate(names):
            members = np.flatnonzero(context.initial_labels == cluster).tolist()
            points = translator.format_list(format_point_label(context, point) for point in members)
            sentences.append(translator.format_message("Cluster {name} holds {points}.", name=name, points=points))
        return translator.join_sentences(*sentences)
    if initialization.rows is not None and context.scaling.radius is None:
        positions = [_format_named_point(context, point) for point in initialization.rows]
    else:
        centroids = context.scaling.inverse_transform(context.initial_centroids)
        positions = list(map(Notation.from_context(context).format_point, centroids))
    items = (
        # Translators: an item of {centroids} in "Start with {centroids}."
        translator.format_message("centroid {name} at {place}", name=name, place=position)
        for name, position in zip(names, positions, strict=True)
    )
    return translator.format_message("Start with {centroids}.", centroids=translator.format_list(items))


def _describe_rules(task: Task) -> str:
    context, translator, parameters = task.context, task.context.translator, task.context.trace.parameters
    notation = Notation.from_context(context)
    return translator.join_sentences(
        translator.format_message(DISTANCE_INSTRUCTIONS[tables.get_distance_key(context, task.squared)]),
        translator.format_message(UPDATE_INSTRUCTIONS[parameters.metric.center_name]),
        _describe_stopping_rule(context, task.iteration_limit),
        describe_scaling(context),
        tables.describe_tie_rule(context),
        translator.format_message("An empty cluster takes the point farthest from its centroid.")
        if parameters.relocate_empty
        else translator.format_message("An empty cluster keeps its centroid."),
        translator.format_plural("Round to {n} decimal place.", "Round to {n} decimal places.", max(notation.decimals)),
    )


def _describe_stopping_rule(context: RunContext, iteration_limit: int | None) -> str:
    translator, parameters, stop_reason = context.translator, context.trace.parameters, context.trace.stop_reason
    if iteration_limit == 1:
        return translator.format_message("Do only the first iteration.")
    if stop_reason == "max_iter":
        rule = translator.format_plural(
            "Stop after {n} iteration, and assign the points one last time.",
            "Stop after {n} iterations, and assign the points one last time.",
            parameters.max_iter,
        )
    elif stop_reason == "tol":
        rule = translator.format_message(
            "Once the squares of the centroids' moves add up to {least} or less, "
            "assign the points one last time and stop.",
            least=translator.format_number(parameters.shift_tolerance or 0),
        )
    elif parameters.max_switches:
        rule = translator.format_plural(
            "Stop when at most {n} point changes cluster.",
            "Stop when at most {n} points change cluster.",
            parameters.max_switches,
        )
    else:
        rule = translator.format_message("Stop after the first iteration in which no point changes cluster.")
    if iteration_limit is None:
        return rule
    limit = translator.format_plural("Do at most {n} iteration.", "Do at most {n} iterations.", iteration_limit)
    return translator.join_sentences(rule, limit)
