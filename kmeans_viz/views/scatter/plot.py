"""The base class and registry of scatter plot layers, and the object that the layers of one plot share.

To add a layer, subclass `ScatterLayer`, decorate it with `register_layer(name)`, and list that name in the
`layer_names` of an `AlgorithmSpec`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.voronoi import VoronoiDiagram
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.marks import MarkBuilder, join_segments
from kmeans_viz.graphics.page import FrameKey, Page
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.views.scatter.labels import Label, Labeler, Measurement, draw_labels
from kmeans_viz.views.scatter.viewport import Bins, Viewport

NO_POINTS: Floats = np.empty((0, 2))
NO_SEGMENTS: Floats = np.empty((0, 2, 2))
MAX_CACHED_STEPS = 4
# Named transitions that play the motion of a phase.
TRANSITION_MOTIONS = {
    "place": PhaseRole.INIT,
    "divide": PhaseRole.PREVIEW,
    "join": PhaseRole.ASSIGN,
    "shared": PhaseRole.ASSIGN,
    "move": PhaseRole.UPDATE,
}
# Named transitions that measure distances, before their step has taken effect or after.
PREVIEW_TRANSITIONS = frozenset({"compare", "bisect", "share"})
MEASURING_TRANSITIONS = PREVIEW_TRANSITIONS | {"square", "sum"}
# Named transitions that show the contrasting run from another start: its initial centroids, and then its iterations.
RESTART_TRANSITIONS = frozenset({"another_start", "another"})

type LayerClass = type[ScatterLayer[Any]]

_registry: list[tuple[str | None, LayerClass]] = []


def ease_progress(progress: float, start: float = 0, end: float = 1) -> float:
    """Return the smoothstep of `progress`: 0 up to `start`, and 1 from `end`."""
    fraction = min(max((progress - start) / (end - start), 0.0), 1.0)
    return fraction * fraction * (3 - 2 * fraction)


def join_segment_array(segments: Floats) -> Floats:
    """Return segments (m, 2, 2) as one polyline, with NaN between them."""
    return join_segments(segments[:, 0], segments[:, 1])


def register_layer[L: LayerClass](layer_name: str | None = None) -> Callable[[L], L]:
    """Return a class decorator that adds a layer to the plots of specs that have `layer_name` in `layer_names`.

    With None, every plot has the layer. A class replaces any class with the same `name` registered before it.
    """

    def register_class(layer_class: L) -> L:
        _registry.append((layer_name, layer_class))
        return layer_class

    return register_class


@dataclass(frozen=True, eq=False)
class Overrides:
    """What a plot shows in place of, or in addition to, its steps. Indices count clustered points."""

    hidden_layers: Collection[str] = frozenset()  # by `ScatterLayer.name`
    labels: Ints | None = None  # one for each point, or for each of `point_indices`; may contain NOISE
    point_indices: Ints | None = None  # the only points to draw; requires `labels`
    switches: tuple[Ints, Ints] | None = None  # indices of points to ring, and the clusters whose colors to use
    ringed_indices: Ints | None = None  # points to ring in the foreground color
    spokes: tuple[Floats, Ints] | None = None  # segments (m, 2, 2), and the clusters whose colors to use
    measurements: Sequence[Measurement] = ()
    hidden_clusters: Collection[int] = ()  # these have no centroid, centroid label or spokes
    centroids: Floats | None = None  # shape (m, 2), in plot coordinates
    notice: str | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    """A frame key resolved against the steps of a run."""

    step: Step
    progress: float = 1.0
    transition: str = ""
    motion: PhaseRole | None = None  # the role of the phase whose motion is in progress
    point: int | None = None  # the point whose distances are measured
    notice: str = ""
    annotation_indices: tuple[int, ...] | None = None

    @classmethod
    def from_key(cls, context: RunContext, key: FrameKey) -> Frame:
        step, point = context.steps[key.index], context.selected_point if key.point is None else key.point
        motion = TRANSITION_MOTIONS.get(key.transition) if key.transition else step.role
        if key.progress == 1 or motion in (PhaseRole.DATA, PhaseRole.DONE):
            motion = None
        point = None if key.transition or motion else point
        return cls(step, key.progress, key.transition, motion, point, key.notice, key.annotation_indices)

    @cached_property
    def is_measuring(self) -> bool:
        """Whether the frame shows measured distances."""
        return self.point is not None or self.transition in MEASURING_TRANSITIONS

    @cached_property
    def is_recoloring(self) -> bool:
        """Whether points are changing color one by one. Other layers keep the previous state until they finish."""
        step = self.step
        # After the first iteration, memberships change so little that recoloring would only flicker.
        is_soft_update = step.membership_model is not None and step.round_number > 1
        return self.motion is PhaseRole.ASSIGN and not (len(step.snapshot.active_rows) or is_soft_update)


class Obstacles(NamedTuple):
    """Marks that centroid labels should not cover, in plot coordinates."""

    points: Floats = NO_POINTS
    segments: Floats = NO_SEGMENTS


class ScatterLayer[S]:
    """One layer of a scatter plot, with a state of type `S`. A state of None draws nothing.

    The state of a frame is `compute_state` of its step, then `interpolate_state` during a motion, then `adapt_state`.
    A layer is redrawn only when that state changes, so it must hold everything that differs between the runs that
    share a plot. Tuples and arrays are compared by value.
    """

    name: ClassVar[str]  # unique in a plot
    part: ClassVar[str] = ""  # the name by which `hide=` removes the layer
    hides_during_measurement: ClassVar[bool] = False  # for lines that could be mistaken for a measured distance
    z_order: float  # higher is in front: cells are 0, points 20 to 61, centroids 90 and the notice 99

    def __init__(self, plot: ScatterPlot) -> None:
        self.plot, self.context, self.viewport, self.overrides = plot, plot.context, plot.viewport, plot.overrides
        self.projection, self.mark_scale = plot.context.projection, plot.viewport.mark_scale
        # The playground creates a plot for each frame of a drag, and lru_cache is too slow to create for each layer.
        self._step_states: dict[Step, S | None] = {}
        self._latest: tuple[Frame, S | None] | None = None

    @property
    def is_enabled(self) -> bool:
        """Whether the layer applies to this plot's projection."""
        return True

    @property
    def reserved_boxes(self) -> Sequence[Floats]:
        """Screen boxes (x, y, half width, half height) that no label may cover in any frame."""
        return ()

    def compute_state(self, step: Step) -> S | None:
        """Return the state once the motion of `step` has ended."""
        return None

    def interpolate_state(self, previous: S | None, current: S | None, frame: Frame) -> S | None:
        """Return the state at `frame.progress` of the motion from the previous step to `frame.step`."""
        return previous if frame.is_recoloring else current

    def adapt_state(self, state: S | None, frame: Frame) -> S | None:
        """Return the variant of `state` for a named transition, a measured point or the plot's overrides."""
        return None if self.hides_during_measurement and frame.is_measuring else state

    def draw_marks(self, builder: MarkBuilder, state: S) -> None:
        """Add the marks for `state` to `builder`, in plot coordinates."""
        raise NotImplementedError

    def get_obstacles(self, step: Step) -> Obstacles:
        """Return the layer's marks in `step` that centroid labels should avoid."""
        return Obstacles()

    def get_notice(self, frame: Frame) -> str:
        """Return a text that tells the reader what the layer omits from `frame`, if anything."""
        return ""

    def get_step_state(self, step: Step) -> S | None:
        """Return `compute_state(step)`, cached for the last few steps."""
        if step not in self._step_states:
            if len(self._step_states) == MAX_CACHED_STEPS:
                del self._step_states[next(iter(self._step_states))]
            self._step_states[step] = self.compute_state(step)
        return self._step_states[step]

    def get_state(self, frame: Frame) -> S | None:
        """Return the state in `frame`. Other layers may call this to follow or avoid this layer's marks."""
        if self._latest is None or self._latest[0] is not frame:
            self._latest = frame, self._compute_frame_state(frame)
        return self._latest[1]

    def _compute_frame_state(self, frame: Frame) -> S | None:
        if self.name in self.overrides.hidden_layers:
            return None
        state = self.get_step_state(frame.step.previous if frame.transition in PREVIEW_TRANSITIONS else frame.step)
        if frame.motion:
            state = self.interpolate_state(self.get_step_state(frame.step.previous), state, frame)
        return self.adapt_state(state, frame)


class BackgroundLayer(ScatterLayer[bool]):
    """A layer that is the same in every frame."""

    def compute_state(self, step: Step) -> bool:
        return True


class LabelLayer(ScatterLayer[tuple[Label, ...]]):
    """A layer whose state is placed labels."""

    def draw_marks(self, builder: MarkBuilder, state: tuple[Label, ...]) -> None:
        draw_labels(builder, self.viewport, state)


class ScatterPlot:
    """The layers of one run in one viewport, and the cached values that several of them use.

    `host` is the plot whose axes this one is displayed in, if it is not the plot that the page was laid out for.
    `unrotated` is the plot whose labels this one reuses, if it shows a frame of a cube's orbit.
    """

    def __init__(
        self,
        context: RunContext,
        page: Page,
        viewport: Viewport,
        overrides: Overrides,
        extra_layers: Sequence[LayerClass] = (),
        host: ScatterPlot | None = None,
        unrotated: ScatterPlot | None = None,
    ) -> None:
        self.context, self.viewport, self.overrides = context, viewport, overrides
        self.page, self._host, self.unrotated = page, host or self, unrotated
        self.point_radius = viewport.get_point_radius(len(context.trace.points))
        self.centroid_radius = viewport.get_centroid_radius(context.trace.k)
        self.project_centroids = lru_cache(4)(self._project_centroids)
        self.get_diagram = lru_cache(3)(self._compute_diagram)
        self.find_nearest_point = cache(lambda xy: np.hypot(*(context.projection.points - xy).T).argmin())
        selected = [cls for name, cls in _registry if name is None or name in context.trace.spec.layer_names]
        classes = {cls.name: cls for cls in [*selected, *extra_layers]}
        self.layers = sorted((cls(self) for cls in classes.values()), key=lambda layer: layer.z_order)
        self.layers_by_name = {layer.name: layer for layer in self.layers}

    def get_layer[L: ScatterLayer[Any]](self, layer_class: type[L]) -> L:
        """Return the plot's layer named `layer_class.name`. If it has none, create one that is never drawn."""
        if layer_class.name not in self.layers_by_name:
            self.layers_by_name[layer_class.name] = layer_class(self)
        return cast(L, self.layers_by_name[layer_class.name])

    def get_notice(self, frame: Frame) -> str:
        return frame.notice or next(filter(None, (layer.get_notice(frame) for layer in self.layers)), "")

    @cached_property
    def visible_layers(self) -> list[ScatterLayer[Any]]:
        return [layer for layer in self.layers if layer.is_enabled and self.context.options.is_visible(layer.part)]

    @cached_property
    def labeler(self) -> Labeler:
        boxes = [box for layer in self._host.visible_layers for box in layer.reserved_boxes]
        return Labeler(self.context, self.viewport, boxes)

    @cached_property
    def bins(self) -> Bins | None:
        """The pixels of the density image, or None if the points are drawn as markers."""
        return self.viewport.bin_projection(self.context.projection) if self.context.is_dense else None

    @cached_property
    def drawn_indices(self) -> Ints:
        """The points that are drawn: all of them, or one for each pixel of the density image."""
        return self.bins.indices if self.bins else np.arange(len(self.context.trace.points))

    @cached_property
    def centroid_history(self) -> Floats:
        """Shape (iterations, k, 2): the centroids at the start of each iteration, in plot coordinates."""
        return np.array([self._project_centroids(step) for step in self._first_steps])

    def connect_points(self, step: Step, indices: Ints, clusters: Ints) -> Floats:
        """Return segments (m, 2, 2) from the points at `indices` to the centroids of `clusters`."""
        return np.stack([self.context.projection.points[indices], self.project_centroids(step)[clusters]], axis=1)

    def rotate_labels(self, labels: tuple[Label, ...], step: Step) -> tuple[Label, ...]:
        """Move labels of the unrotated plot with their markers. Placing them again would make them jump."""
        unrotated = self.unrotated or self
        centroid_offsets = self.project_centroids(step) - unrotated.project_centroids(
            unrotated.context.steps[step.index]
        )

        def rotate_label(label: Label) -> Label:
            if label.anchor is None:
                return label
            if label.cluster is not None and label.cluster >= 0:
                return label.translate_by(centroid_offsets[label.cluster])
            index = unrotated.find_nearest_point(label.anchor)
            return label.translate_by(
                self.context.projection.points[index] - unrotated.context.projection.points[index]
            )

        return tuple(map(rotate_label, labels))

    @cached_property
    def _first_steps(self) -> list[Step]:
        return [step for step in self.context.steps if step.round_number > step.previous.round_number]

    def _project_centroids(self, step: Step) -> Floats:
        return self.context.projection.project_centroids(step.clustered_centroids) if step.centroid_count else NO_POINTS

    def _compute_diagram(self, iteration: int) -> tuple[VoronoiDiagram, Floats]:
        """Return the Voronoi diagram at the start of `iteration`, and its boundaries as segments (m, 2, 2)."""
        centroids = self._first_steps[iteration - 1].clustered_centroids
        diagram = self.context.projection.compute_cells(centroids, self.viewport.extent)
        return diagram, np.reshape([(boundary.start, boundary.end) for boundary in diagram.boundaries], (-1, 2, 2))
