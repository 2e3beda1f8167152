"""A greedy search for label positions that are unambiguous and cover few marks.

All positions are in screen coordinates. A label is a box given by its center and `half_size`, and its `anchor` is
the position that it describes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.marks import to_unit_vectors

FORBIDDEN = 1e4  # weight of a box that no label may cover
EDGE_MARGIN = 2
MIN_GAP = 1.0  # a label nearer than this touches a marker
MAX_ADJACENT_OFFSET = 19  # from its anchor, for a label with no leader line
LEADER_LENGTHS = (12, 22, 36, 54, 80, 115, 160)
COLLISION_COST = 1e3  # for each marker that a label covers or touches
CALLOUT_LENGTHS = (28, 44, 64)  # farther positions come from _GRID_FRACTIONS
CALLOUT_LENGTH_COST, CALLOUT_MOVE_COST = 7, 1200  # for each unit of its leader; for leaving its preferred offset

# In order of preference.
_DIRECTIONS = to_unit_vectors(np.radians([0, 90, 180, 270, 45, 135, 315, 225, *np.arange(22.5, 360, 45)]))
_MAX_COMPONENTS = np.abs(_DIRECTIONS).max(axis=1, keepdims=True)
_CORNER_FRACTIONS = np.array([(x, y) for y in (0, 1, *np.linspace(0.03, 0.97, 32)) for x in (0, 1, 0.5)])
_GRID_FRACTIONS = np.array([(x, y) for y in np.linspace(0, 1, 13) for x in np.linspace(0, 1, 17)])
_SEGMENT_FRACTIONS = np.array(sorted(np.linspace(0.1, 0.9, 21), key=lambda fraction: abs(fraction - 0.52)))


class Placement(NamedTuple):
    center: Floats
    has_leader: bool = False


class PlacementConstraints(NamedTuple):
    """The rules for placing one kind of label."""

    # How much nearer the label must be to its anchor than to any other point, and to any other centroid.
    # None if it cannot be mistaken for the label of that kind of marker.
    margins: tuple[float | None, float | None]
    leader_cost: float = 60
    max_leader_length: float = LEADER_LENGTHS[-1]
    is_required: bool = True  # if so, it is placed over other markers rather than omitted
    gap: float = 2.5  # between the label and its marker
    side_costs: tuple[float, float] = (0, 0)  # of a position left of the anchor, and right of it
    forces_leader: bool = False  # if so, it is never next to its marker


POSITION_CONSTRAINTS = PlacementConstraints((None, 6))
LEADER_CONSTRAINTS = POSITION_CONSTRAINTS._replace(forces_leader=True)


class LabelPlacer:
    """Places labels one at a time in a plot of `size`. Each placed label becomes an obstacle for later ones."""

    def __init__(self, size: tuple[float, float]) -> None:
        self._size = np.array(size)
        self._boxes = np.empty((0, 5))  # x, y, half width, half height, weight
        self._markers = np.empty((0, 4))  # x, y, radius, 1 for a centroid

    def avoid_boxes(self, centers: Floats, half_size: float | Floats, weight: float = 1.0) -> None:
        """Add boxes that cost `weight` for each unit of their area that a label covers."""
        boxes = np.empty((len(centers), 5))
        boxes[:, :2], boxes[:, 2:4], boxes[:, 4] = centers, half_size, weight
        self._boxes = np.vstack([self._boxes, boxes])

    def avoid_lines(self, segments: Floats, weight: float, sample_count: int = 24) -> None:
        self.avoid_boxes(np.linspace(segments[:, 0], segments[:, 1], sample_count).reshape(-1, 2), 2, weight)

    def add_markers(self, centers: Floats, radii: float | Floats, is_centroid: bool = False) -> None:
        """Add markers that a label must neither cover nor appear to describe."""
        markers = np.empty((len(centers), 4))
        markers[:, :2], markers[:, 2], markers[:, 3] = centers, radii, is_centroid
        self._markers = np.vstack([self._markers, markers])

    def reserve_box(self, center: Floats, half_size: Floats, leader: Floats | None = None) -> None:
        """Forbid later labels to cover a label or its leader line."""
        self.avoid_boxes(center[None], half_size + 1, FORBIDDEN)
        if leader is not None:
            self.avoid_lines(leader[None], FORBIDDEN, int(np.hypot(*(leader[1] - leader[0])) / 5) + 2)

    def find_corner(self, half_size: Floats) -> tuple[Floats, bool]:
        """Return the cheapest center for a box, preferring corners, and whether it is clear of other labels."""
        inset = half_size + EDGE_MARGIN + 1
        for count in (6, len(_CORNER_FRACTIONS)):  # one of the first six, on the top and bottom edges, usually wins
            centers = inset + _CORNER_FRACTIONS[:count] * (self._size - 2 * inset)
            collisions = (_compute_gaps(centers, half_size, self._markers) < MIN_GAP) @ (1 + 20 * self._markers[:, 3])
            costs = self._compute_costs(centers, half_size) + COLLISION_COST * collisions + 100 * np.arange(count)
            if costs.min() <= 100 * count:
                break
        return centers[costs.argmin()], bool(costs.min() < np.inf)

    def place_beside(
        self, anchor: Floats, radius: float, half_size: Floats, constraints: PlacementConstraints
    ) -> Placement | None:
        """Place the label of a marker next to it if that is unambiguous, and otherwise at the end of a leader line."""
        lengths = [length for length in LEADER_LENGTHS if length <= constraints.max_leader_length]
        distances = np.hypot(*(self._markers[:, :2] - anchor).T)
        is_near = distances < radius + lengths[-1] + 2 * np.hypot(*half_size) + 40
        markers, distances = self._markers[is_near], distances[is_near]
        radii, is_centroid = markers[:, 2], markers[:, 3].astype(int)
        margins = np.array([-np.inf if margin is None else margin for margin in constraints.margins])[is_centroid]
        # The labeled marker itself, a centroid that contains it, or a point inside it.
        is_nested = (distances < np.maximum(radii, radius)) & ((distances < 1e-6) | (np.abs(radii - radius) > 2))
        outer_radius = float((distances + radii)[is_nested & (radii > radius)].max(initial=radius))

        offsets = {radius, min(outer_radius, max(radius, MAX_ADJACENT_OFFSET))}
        centers = _generate_candidates(anchor, half_size, [offset + constraints.gap for offset in offsets])
        gaps = _compute_gaps(centers, half_size, markers)
        anchor_gaps = _compute_gaps(centers, half_size, np.array([[*anchor, radius]]))
        min_gaps = anchor_gaps + (np.minimum(margins + anchor_gaps.clip(0) / 2, 0.5 * distances) - 1e-6)
        is_ambiguous = gaps < np.where(is_nested, min(constraints.gap, 0) - 1e-6, np.maximum(min_gaps, MIN_GAP))
        costs = self._compute_costs(centers, half_size) + 2 * anchor_gaps[:, 0].clip(0)
        costs[is_ambiguous.any(axis=1) | constraints.forces_leader] = np.inf
        costs += ((centers[:, :1] - anchor[0]) * (-1, 1) > 1) @ constraints.side_costs
        if costs.min() <= constraints.leader_cost:
            return self._reserve_cheapest(centers, half_size, costs)

        far_centers = _generate_candidates(anchor, half_size, [outer_radius + length for length in lengths])
        far_costs = self._compute_costs(far_centers, half_size)
        far_centers, far_costs = far_centers[far_costs < np.inf], far_costs[far_costs < np.inf]
        leaders = compute_leader_lines(anchor, radius, far_centers, half_size)
        gaps, others = _compute_gaps(far_centers, half_size, markers), markers[~is_nested]
        is_crossed = _compute_segment_distances(leaders, others[:, :2]) < others[:, 2]
        collisions = (gaps < np.maximum(margins, MIN_GAP)).sum(axis=1) + (gaps < 0).sum(axis=1)
        collisions += (is_crossed & (distances[~is_nested] > others[:, 2] + radius)).sum(axis=1)
        leader_lengths = np.hypot(*(leaders[:, 1] - leaders[:, 0]).T)
        far_costs += constraints.leader_cost + 2 * leader_lengths + COLLISION_COST * collisions
        far_costs[((gaps < MIN_GAP) & (is_centroid > 0)).any(axis=1) | self._detect_crossings(anchor, leaders)] = np.inf
        if not constraints.is_required:
            far_costs[collisions > 0] = np.inf
        if costs.min() <= far_costs.min(initial=np.inf):
            return self._reserve_cheapest(centers, half_size, costs)
        best = far_costs.argmin()
        self.reserve_box(far_centers[best], half_size, leaders[best])
        return Placement(far_centers[best], True)

    def place_callout(
        self, path: Floats, radius: float, half_size: Floats, preferred_offset: Floats | None
    ) -> Floats | None:
        """Return the center of a box with a long leader, or None if every position covers a label or a centroid.

        `path` (2, 2) is the anchor's previous and current position. The box moves with it, and stays in the plot.
        """
        anchor, shift, inset = path[1], path[0] - path[1], half_size + EDGE_MARGIN + 1
        centers = _generate_candidates(anchor, half_size, [radius + length for length in CALLOUT_LENGTHS])
        centers = np.vstack([centers, _GRID_FRACTIONS * self._size])
        if preferred_offset is not None:
            centers = np.vstack([anchor + preferred_offset, centers])
        centers = centers.clip(inset - shift.clip(max=0), self._size - inset - shift.clip(0))
        leaders = compute_leader_lines(anchor, radius, centers, half_size)
        anchor_gaps = _compute_gaps(centers, half_size, np.array([[*anchor, radius]]))[:, 0]
        collides = _compute_gaps(centers, half_size, self._markers) < 2 * MIN_GAP
        others = self._markers[np.hypot(*(self._markers[:, :2] - anchor).T) > self._markers[:, 2]]
        crossing_counts = (_compute_segment_distances(leaders, others[:, :2]) < others[:, 2] + MIN_GAP).sum(axis=1)
        crossing_counts += 3 * self._detect_crossings(anchor, leaders)
        costs = self._compute_costs(centers, half_size) + CALLOUT_LENGTH_COST * anchor_gaps
        costs += COLLISION_COST * (collides.sum(axis=1) + crossing_counts)
        if shift.any():
            costs += self._compute_costs(centers + shift, half_size).clip(max=3 * COLLISION_COST)
        costs[1:] += 0 if preferred_offset is None else CALLOUT_MOVE_COST
        costs[collides[:, self._markers[:, 3] > 0].any(axis=1) | (anchor_gaps < 0.7 * CALLOUT_LENGTHS[0])] = np.inf
        if costs[best := costs.argmin()] == np.inf:
            return None
        self.reserve_box(centers[best], half_size + MIN_GAP, leaders[best])
        self.avoid_boxes(centers[[best]] + shift, half_size, 3)
        center: Floats = centers[best]
        return center

    def place_on(self, anchor: Floats, half_size: Floats) -> Placement | None:
        """Center a label on `anchor` or, if a label or a centroid is there, place it at the end of a leader line."""
        centers = anchor[None]
        is_clear = (_compute_gaps(centers, half_size, self._markers[self._markers[:, 3] > 0]) >= MIN_GAP).all()
        if is_clear and (found := self._reserve_cheapest(centers, half_size, self._compute_costs(centers, half_size))):
            return found
        return self.place_beside(anchor, 0, half_size, LEADER_CONSTRAINTS)

    def place_along(self, segment: Floats, half_size: Floats, others: Floats) -> tuple[Floats, Placement | None]:
        """Return an anchor on `segment` and its label's placement: on it if clear of `others`, or else on a leader."""
        if (segment[0] == segment[1]).all():
            return segment[0], self.place_beside(segment[0], 0, half_size, POSITION_CONSTRAINTS)
        centers = segment[0] + _SEGMENT_FRACTIONS[:, None] * (segment[1] - segment[0])
        samples = np.linspace(others[:, 0], others[:, 1], 100).reshape(-1, 2)
        line_gaps = _compute_gaps(centers, half_size, np.column_stack([samples, np.zeros(len(samples))]))
        end_gaps = _compute_gaps(centers, half_size, np.column_stack([segment, (4, 4)]))
        collides = _compute_gaps(centers, half_size, self._markers) < MIN_GAP
        costs = self._compute_costs(centers, half_size) + COLLISION_COST * collides.sum(axis=1)
        costs[np.hstack([line_gaps < 2.5, end_gaps < 0, collides[:, self._markers[:, 3] > 0]]).any(axis=1)] = np.inf
        if costs.min() < COLLISION_COST and (placement := self._reserve_cheapest(centers, half_size, costs)):
            return placement.center, placement
        # The leader ends on a visible part of the segment, as far as possible from the other segments.
        dot_size = np.full(2, 3.0)
        is_visible = np.isfinite(self._compute_costs(centers, dot_size))
        is_visible &= (_compute_gaps(centers, dot_size, self._markers) > 0).all(axis=1)
        clearances = _compute_segment_distances(others, centers).min(axis=0, initial=12)
        anchor = centers[(clearances.round() + 100 * is_visible).argmax()]
        return anchor, self.place_beside(anchor, 0, half_size, LEADER_CONSTRAINTS)

    def _compute_costs(self, centers: Floats, half_size: Floats) -> Floats:
        """Return the weighted area that a box covers at each center: infinite over a label or outside the plot."""
        x, y, half_widths, half_heights, weights = self._boxes.T
        # Few boxes overlap a candidate vertically, so areas are computed only for those pairs.
        candidates, boxes = np.divmod(np.flatnonzero(np.abs(centers[:, 1:] - y) < half_heights + half_size[1]), len(y))
        widths, heights = (
            np.minimum(
                box_halves[boxes] + half - np.abs(positions[candidates] - box_positions[boxes]),
                2 * np.minimum(box_halves[boxes], half),
            )
            for positions, box_positions, box_halves, half in zip(
                centers.T, (x, y), (half_widths, half_heights), half_size, strict=True
            )
        )
        areas = np.maximum(widths, 0) * heights
        costs = np.bincount(candidates, areas * weights[boxes], len(centers)).astype(float)
        costs[candidates[(areas > 0) & (weights[boxes] >= FORBIDDEN)]] = np.inf
        is_outside = (centers < half_size + EDGE_MARGIN) | (centers > self._size - half_size - EDGE_MARGIN)
        costs[is_outside.any(axis=1)] = np.inf
        return costs

    def _detect_crossings(self, anchor: Floats, leaders: Floats) -> NDArray[np.bool_]:
        """Return whether each leader crosses another label or leader, ignoring those that cover `anchor`."""
        boxes = self._boxes[self._boxes[:, 4] >= FORBIDDEN]
        boxes = boxes[(np.abs(boxes[:, :2] - anchor) > boxes[:, 2:4]).any(axis=1)]
        x, y = (boxes[:, :2] - leaders.mean(axis=1)[:, None]).transpose(2, 0, 1)
        dx, dy = ((leaders[:, 1] - leaders[:, 0]) / 2).T[:, :, None]
        half_widths, half_heights = boxes[:, 2], boxes[:, 3]
        # Separating axis test, on the two axes and the leader's normal.
        intersects = (np.abs(x) < half_widths + np.abs(dx)) & (np.abs(y) < half_heights + np.abs(dy))
        intersects &= np.abs(x * dy - y * dx) < half_widths * np.abs(dy) + half_heights * np.abs(dx)
        return np.asarray(intersects.any(axis=1))

    def _reserve_cheapest(self, centers: Floats, half_size: Floats, costs: Floats) -> Placement | None:
        best = int((costs + np.arange(len(costs))).argmin())
        if costs[best] == np.inf:
            return None
        self.reserve_box(centers[best], half_size)
        return Placement(centers[best])


def compute_leader_lines(anchor: Floats, radius: float, centers: Floats, half_size: Floats) -> Floats:
    """Return segments (m, 2, 2) from the edge of a marker to the nearest edge of a label at each center."""
    inner_size = half_size - (half_size[1] / 2, 0)  # excludes the rounded corners
    ends = np.clip(anchor, centers - inner_size, centers + inner_size)
    vectors = ends - anchor
    return np.stack([anchor + radius * vectors / np.hypot(*vectors.T).clip(1e-9)[:, None], ends], axis=1)


def _generate_candidates(anchor: Floats, half_size: Floats, offsets: list[float]) -> Floats:
    """Return the centers of boxes at each of `offsets` from `anchor`, in 16 directions."""
    to_square = _DIRECTIONS / _MAX_COMPONENTS
    directions = np.where(_MAX_COMPONENTS > 0.8, to_square, _DIRECTIONS)
    return np.vstack([anchor + offset * directions + to_square * half_size for offset in sorted(offsets)])


def _compute_gaps(centers: Floats, half_size: Floats, markers: Floats) -> Floats:
    """Return the distance from a box at each center to the edge of each (x, y, radius) in `markers`."""
    dx, dy = ((np.abs(centers[:, [axis]] - markers[:, axis]) - half_size[axis]).clip(0) for axis in (0, 1))
    return np.sqrt(dx * dx + dy * dy) - markers[:, 2]


def _compute_segment_distances(segments: Floats, positions: Floats) -> Floats:
    """Return the distance from each segment to each position."""
    dx, dy = (segments[:, 1] - segments[:, 0]).T[:, :, None]
    x, y = (positions[:, axis] - segments[:, 0, [axis]] for axis in (0, 1))
    fractions = ((x * dx + y * dy) / (dx * dx + dy * dy).clip(1e-9)).clip(0, 1)
    return np.hypot(x - fractions * dx, y - fractions * dy)
