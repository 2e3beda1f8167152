"""The demo `why-the-mean`: a centroid tries positions over the contours of its cluster's inertia."""

import numpy as np

from kmeans_viz.algorithms.snapshot import UPDATE_PHASE
from kmeans_viz.analysis.explanations.script import (
    CONCLUSION_PAUSE_MS,
    MOTION_MS,
    Explanation,
    FollowingSpokeLayer,
    Narration,
    describe_fall,
    run_script,
)
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MIN_FONT_SIZE, MarkBuilder, build_circle, build_rectangles
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.examples import compute_square_corners
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, ChartAxes, draw_heading
from kmeans_viz.views.scatter.centroids import CentroidLayer, CentroidState, MoveLayer
from kmeans_viz.views.scatter.labels import Label, draw_labels
from kmeans_viz.views.scatter.placement import PlacementConstraints
from kmeans_viz.views.scatter.plot import Frame, LabelLayer, ScatterLayer, ease_progress

ORBIT_MS, EQUATION_PAUSE_MS = 2400, 3600
TERM_CONSTRAINTS = PlacementConstraints((10, 10), is_required=False)

CLUSTER_POINTS = np.array([(1, 4), (3, 7), (3, 2), (5, 6), (6, 1), (7, 7), (7, 2), (8, 3)], float)
MEAN = CLUSTER_POINTS.mean(axis=0)
TRIAL_POSITIONS = MEAN + np.array([(4, -3), (0, 3), (-3, 0), (0, 0), (0, -2), (0, -3)])
STEP_TRIALS = (0, 0, 0, 1, 2, 2, 3, 3, 4, 4, 5, 3)  # the index in TRIAL_POSITIONS for each step
SQUARE_STEP, ORBIT_STEP, SQUARE_POINT = 1, 4, 4
MEAN_TRIAL = 3  # each later trial is an offset from the mean
CONTOUR_RADII = (3, 2, 4)  # the centroid orbits on the first


def explain_mean() -> Explanation:
    """Move one centroid over the contours of its cluster's inertia."""
    script = [(UPDATE_PHASE, np.zeros(len(CLUSTER_POINTS), int), TRIAL_POSITIONS[[trial]]) for trial in STEP_TRIALS[1:]]
    context = run_script(np.rec.fromarrays([*CLUSTER_POINTS.T], names="x,y"), script)
    layers = _TrialSpokeLayer, _TrialCentroidLayer, _ContourLayer, _OffsetLayer, _SquareLayer, _TrialLabelLayer
    return Explanation(context, _describe_mean_steps, _add_trial_chart, layers)


def _compute_inertia(position: Floats) -> float:
    return float(((CLUSTER_POINTS - position) ** 2).sum())


def _interpolate_position(start: Floats, end: Floats, fraction: float) -> Floats:
    """Interpolate along a line or, if `start` and `end` are on one contour, clockwise along that contour."""
    first, last = (start - MEAN) @ [1, 1j], (end - MEAN) @ [1, 1j]
    if abs(first) != abs(last) or first == last:
        return start + fraction * (end - start)
    offset = first * np.exp(-1j * fraction * (np.angle(first / last) % (2 * np.pi)))
    position: Floats = MEAN + np.stack([offset.real, offset.imag], axis=-1)
    return position


def _describe_mean_steps(context: RunContext) -> list[Narration]:
    translator, n = context.options.translator, len(CLUSTER_POINTS)
    format_message, format_number = translator.format_message, translator.format_number
    first, second, _, lowest, moved, checked = map(_compute_inertia, TRIAL_POSITIONS)
    side = np.linalg.norm(TRIAL_POSITIONS[0] - CLUSTER_POINTS[SQUARE_POINT])
    offset, check_offset = np.linalg.norm(TRIAL_POSITIONS[MEAN_TRIAL + 1 :] - MEAN, axis=1)
    x, y = (f"({'+'.join(map(format_number, row))}) / {n} = {format_number(row.mean())}" for row in CLUSTER_POINTS.T)
    area, rise = f"{side:g}² = {side**2:g}", f"{n} × {offset:g}² = {n * offset**2:g}"
    total = f"{lowest:g} + {moved - lowest:g} = {moved:g}"
    check = f"{lowest:g} + {n} × {check_offset:g}² = {checked:g}"
    trying, best = format_message("Try a position for the centroid"), format_message("The mean is the best position")
    circles, worse = (
        format_message("Positions on one circle are equally good"),
        format_message("Every other position is worse"),
    )
    return [
        Narration(
            format_message("Where should the centroid be?"),
            format_message("These {n} points are one cluster. We want its centroid to be near all of them.", n=n),
        ),
        Narration(
            trying,
            format_message("Square this point's distance to its centroid: {equation}.", equation=area),
            min_pause_ms=EQUATION_PAUSE_MS,
        ),
        Narration(
            trying,
            format_message(
                "Add the squared distances of all {n} points: {sum}. This score is {the_objective}.",
                n=n,
                sum=format_number(first),
            ),
        ),
        Narration(
            trying,
            format_message("Move the centroid nearer to the points."),
            describe_fall(context, first, second),
            MOTION_MS,
        ),
        Narration(
            circles,
            format_message("Move the centroid along this circle. The cross marks its middle."),
            format_message(
                "Some lines get longer and others get shorter, but {the_objective} stays at {value}.",
                value=format_number(second),
            ),
            ORBIT_MS,
        ),
        Narration(
            circles,
            format_message("The number on each circle is {the_objective} there. A smaller circle has a lower number."),
        ),
        Narration(
            format_message("Try the middle of the circles"),
            format_message("Move the centroid to the middle of all the circles."),
            describe_fall(context, second, lowest),
            MOTION_MS,
        ),
        Narration(
            format_message("This position is the mean of the points"),
            format_message("The mean of x is {x}. The mean of y is {y}.", x=x, y=y),
        ),
        Narration(
            worse,
            format_message("Move the centroid a distance of {d} from the mean.", d=format_number(offset)),
            format_message("{The_objective} rises: {equation}.", equation=total),
            MOTION_MS,
        ),
        Narration(
            worse,
            format_message(
                "Square the centroid's distance from the mean, and multiply by the number of points. "
                "{The_objective} always rises by this amount: {equation}.",
                equation=rise,
            ),
            min_pause_ms=CONCLUSION_PAUSE_MS,
        ),
        Narration(
            worse,
            format_message("Check this rule at a distance of {d} from the mean.", d=format_number(check_offset)),
            format_message("The rule gives the number on that circle: {equation}.", equation=check),
            MOTION_MS,
            min_pause_ms=EQUATION_PAUSE_MS,
        ),
        Narration(
            best,
            format_message("Move the centroid back to the mean, where {the_objective} is lowest."),
            format_message("This is why k-means moves each centroid to the mean of its points."),
            MOTION_MS,
            min_pause_ms=CONCLUSION_PAUSE_MS,
        ),
    ]


class _TrialSpokeLayer(FollowingSpokeLayer):
    def adapt_state(self, state: tuple[Floats, Ints] | None, frame: Frame) -> tuple[Floats, Ints] | None:
        return None if frame.step.index == SQUARE_STEP else super().adapt_state(state, frame)


class _TrialCentroidLayer(CentroidLayer):
    """The only centroid. It has no number, which would look like a value of the inertia."""

    def compute_state(self, step: Step) -> CentroidState | None:
        state = super().compute_state(step)
        return state and state._replace(names=("",))

    def interpolate_positions(self, start: Floats, end: Floats, fraction: float) -> Floats:
        return _interpolate_position(start[0], end[0], fraction)[None]


class _OffsetLayer(MoveLayer):
    """An arrow from the mean to the centroid that has left it. It changes only at the end of a motion."""

    part = ""

    def compute_state(self, step: Step) -> Floats | None:
        trial = STEP_TRIALS[step.index]
        return TRIAL_POSITIONS[None, [MEAN_TRIAL, trial]] if trial > MEAN_TRIAL else None

    def interpolate_state(self, previous: Floats | None, current: Floats | None, frame: Frame) -> Floats | None:
        return previous


class _SquareLayer(ScatterLayer[Floats]):
    """The square on one point's distance."""

    name, z_order = "trial_square", 30

    def compute_state(self, step: Step) -> Floats | None:
        side = np.array([(CLUSTER_POINTS[SQUARE_POINT], TRIAL_POSITIONS[0])])
        return compute_square_corners(side, self.projection) if step.index == SQUARE_STEP else None

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        builder.add_polygons(state, builder.theme.get_color(0), alpha=0.16)
        builder.add_line(state[0, :2], builder.theme.foreground, 3 * self.mark_scale)


class _TrialLabelLayer(LabelLayer):
    """The names of the point, the centroid and the mean, and the lengths and the area that the captions state."""

    name, z_order = "terms", 94

    def interpolate_state(
        self, previous: tuple[Label, ...] | None, current: tuple[Label, ...] | None, frame: Frame
    ) -> tuple[Label, ...] | None:
        return previous

    def compute_state(self, step: Step) -> tuple[Label, ...] | None:
        format_message, size = self.context.options.translator.format_message, self.viewport.text_size
        if (squares := self.plot.get_layer(_SquareLayer).get_step_state(step)) is not None:
            (start, end, *_), (x, y), shift = squares[0], squares[0].mean(axis=0), 0.0
            terms = {format_message("this point"): start, format_message("centroid"): end}
            labels = [Label(f"{np.sum((end - start) ** 2):g}", x, y, size, cluster=0)]
        elif (arrows := self.plot.get_layer(_OffsetLayer).get_step_state(step)) is not None:
            (start, end), shift = arrows[0], -0.5  # a label on the short arrow would cover it
            terms, labels = {format_message("mean"): start}, []
        else:
            return None
        x, y = (start + end) / 2
        labels.append(Label(f"{np.linalg.norm(end - start):g}", x + shift, y, size, cluster=-1))
        labeler, to_screen = self.plot.labeler, self.viewport.to_screen
        placer = labeler.create_marker_placer(to_screen(step.centroids))
        labeler.reserve_labels(placer, labels)
        placer.avoid_lines(to_screen([(start, end)]), 20)
        for term, xy in terms.items():
            label = Label(term, 0, 0, size, is_term=True)
            if placed := labeler.place_beside(
                placer, label, to_screen(xy), self.plot.centroid_radius, TERM_CONSTRAINTS
            ):
                labels.append(placed)
        return tuple(labels)


class _ContourLayer(ScatterLayer[tuple[int, ...]]):
    """Circles of equal inertia, each labeled with its value, and a cross at their center. The state is their radii."""

    name, z_order = "contours", 5

    def compute_state(self, step: Step) -> tuple[int, ...] | None:
        return None if step.index < ORBIT_STEP else CONTOUR_RADII[: 1 if step.index == ORBIT_STEP else None]

    def draw_marks(self, builder: MarkBuilder, state: tuple[int, ...]) -> None:
        circle = build_circle(96)
        builder.add_markers(MEAN, 7 * self.mark_scale, None, builder.theme.foreground, 3 * self.mark_scale, "x")
        for radius in state:
            builder.add_line(MEAN + radius * circle, builder.theme.get_gray(0.4), 1.3 * self.mark_scale)
            x, y = position = MEAN + radius * circle[6]
            text = self.context.options.translator.format_number(_compute_inertia(position))
            draw_labels(builder, self.viewport, [Label(text, x, y, 0.9 * self.viewport.text_size, cluster=-1)])


def _add_trial_chart(page: Page, box: Box, context: RunContext) -> None:
    """Add a bar for each position tried so far. A new bar appears when the centroid starts to move, and follows it."""
    translator, trial_count = context.options.translator, len(TRIAL_POSITIONS)
    chart = ChartAxes(page, box, (0, trial_count), 0, 1.1 * _compute_inertia(TRIAL_POSITIONS[0]))

    def get_bars(key: FrameKey) -> tuple[list[int], int | None]:
        """Return the value of each bar, and the index of the bar for the centroid's position, if there is one."""
        index, progress = (key.index, key.progress) if key.progress else (max(key.index - 1, 0), 1)
        trial, positions = STEP_TRIALS[index], TRIAL_POSITIONS[: max(STEP_TRIALS[: index + 1]) + 1].copy()
        if is_newest := trial == len(positions) - 1:
            start = TRIAL_POSITIONS[STEP_TRIALS[index - 1]]
            positions[trial] = _interpolate_position(start, positions[trial], ease_progress(progress))
        values = [round(_compute_inertia(position)) for position in positions if index > SQUARE_STEP]
        return values, trial if is_newest or progress == 1 else None

    def draw_bars(builder: MarkBuilder, state: tuple[list[int], int | None]) -> None:
        (values, current), theme = state, builder.theme
        if not values:
            return
        draw_heading(
            builder, box, translator.format_message("{Objective}"), translator.format_message("lower is better")
        )
        chart.draw_grid(builder)
        chart.draw_x_labels(builder, [(trial_count / 2, translator.format_message("positions tried"))])
        for index, value in enumerate(values):
            bar = build_rectangles(chart.transform([index + 0.1], 0), chart.transform([index + 0.9], value))
            builder.add_polygons(bar, theme.get_color(0) if index == current else theme.get_gray(0.3))
            position, text = chart.transform(index + 0.5, value) - (0, 5), translator.format_number(value)
            builder.add_text(position, text, SMALL_TEXT_SIZE, theme.foreground, "center", bold=index == current)
        if current is not None and current > MEAN_TRIAL:
            base, top = values[MEAN_TRIAL], values[current]
            corners = chart.transform([current + 0.1], base), chart.transform([current + 0.9], top)
            builder.add_polygons(build_rectangles(*corners), theme.get_tint(1, 2), theme.foreground, 1)
            if (size := min(SMALL_TEXT_SIZE, np.ptp(corners, axis=0)[0, 1])) >= MIN_FONT_SIZE:
                center, text = np.mean(corners, axis=0)[0], f"+{top - base}"
                builder.add_text(center, text, size, theme.foreground, "center", center_vertically=True)

    page.add_panel("inertia", box, FunctionLayer("bars", get_bars, draw_bars))
