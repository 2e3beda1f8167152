"""The three-column view, read from its display lists: scales, planes, depth cues and orbit."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.display_lists import (
    THEME,
    create_animation,
    get_marks,
    get_panel,
    get_segments,
    get_texts,
    render_step,
    sort_rows,
)
from support.overlap import find_layout_faults, find_text_faults
from support.widget_drivers import WidgetDriver

import kmeans_viz as kv
from kmeans_viz.graphics.display_list import Line, Markers, Polygons, Text
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.graphics.timeline import build_timeline, group_frames_by_step
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views.scatter.viewport import Viewport

VIEW = ("Age", "Income (k$)", "Score")
CENTERS = np.repeat([(30, 40, 70), (45, 90, 30), (62, 50, 20)], 20, 0)
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)) * (5, 12, 9) + CENTERS, columns=VIEW)
RUN = kv.kmeans(TABLE, 3, standardize=True)


def get_cube(run, rotation=(0, 0)):
    return run.context.apply_options(
        replace(DisplayOptions.from_keywords({"view": VIEW}), rotation=rotation)
    ).projection.cube


def render_rotated(run, rotation, index=-1, **options):
    animation = run._build_animation(
        replace(DisplayOptions.from_keywords({"view": VIEW, **options}), rotation=rotation)
    )
    return animation.create_scene().render_frame(FrameKey(index % len(run.steps)))


@pytest.mark.parametrize("rotation", [(0, 0), (100, 30), (230, -10)])
def test_projection_scale_is_equal_in_every_direction(rotation):
    cube = get_cube(RUN, rotation)
    gram = cube.linear_map.T @ cube.linear_map
    assert np.allclose(gram, gram[0, 0] * np.eye(2))
    assert np.linalg.det(np.column_stack([cube.linear_map, cube.view_direction])) > 0  # right-handed
    assert cube.linear_map[2, 0] == 0 and cube.linear_map[2, 1] > 0


def test_flat_data_is_stretched_with_a_footnote():
    assert "same scale" in " ".join(get_texts(render_step(kv.kmeans(TABLE * [1, 1000, 1], 3), -1, view=VIEW), "notes"))
    assert "same scale" not in " ".join(get_texts(render_step(RUN, -1, view=VIEW)))


@pytest.mark.parametrize("rotation", [(0, 0), (90, 10), (185, 0), (-80, 20)])
def test_tick_labels_are_beside_their_values(rotation):
    run = kv.kmeans(TABLE + np.array([0, 1000, 2000]), 3)  # each tick value identifies its axis
    display_list, cube = render_rotated(run, rotation), get_cube(run, rotation)
    corners = np.stack(np.meshgrid(*zip(cube.low, cube.high, strict=True)), axis=-1).reshape(-1, 3)
    texts, (left, right, _, _) = get_marks(display_list, "walls", Text), get_panel(display_list, "plane").extent
    ticks = [text for text in texts if text.text not in VIEW]
    assert {text.text for text in texts} > set(VIEW) and {int(tick.text) // 1000 for tick in ticks} == {0, 1, 2}
    for tick in ticks:
        positions = corners.copy()
        positions[:, int(tick.text) // 1000] = int(tick.text)
        gap = (
            np.hypot(*(cube.project_xyz(positions) - tick.xy).T).min()
            * get_panel(display_list, "plane").box.width
            / (right - left)
        )
        assert gap < tick.width / 2 + 9


@pytest.mark.parametrize("size", [(960, 540), (200, 200), (360, 640), (1920, 1080)])
def test_labels_and_walls_stay_inside_without_overlap(size):
    named = kv.kmeans(TABLE[::6].set_axis(list("ABCDEFGHIJ")), 2)
    assert not find_layout_faults(render_step(RUN, -1, view=VIEW, size=size)) + find_text_faults(
        render_step(named, 4, view=VIEW, size=size)
    )
    for rotation in [(angle, elevation) for angle in (0, 50, 140, 250) for elevation in (-20, 60)]:
        display_list = render_rotated(RUN, rotation, 0, size=size)
        left, right, bottom, top = get_panel(display_list, "plane").extent
        walls = np.vstack([fill.polygons[0] for fill in get_marks(display_list, "walls", Polygons)])
        assert ((left, bottom) < walls).all() and (walls < (right, top)).all() and not find_text_faults(display_list)


def test_far_points_are_drawn_first_smaller_and_fainter():
    cube, markers = get_cube(RUN), get_marks(render_step(RUN, 0, view=VIEW), "points", Markers)
    scores = ((TABLE - TABLE.mean()) / TABLE.std()).to_numpy()
    nearness_by_xy = dict(zip(map(tuple, cube.points), scores @ cube.view_direction, strict=True))
    assert (
        np.array_equal(sort_rows(np.vstack([item.xy for item in markers])), sort_rows(cube.points)) and len(markers) > 2
    )
    for far, near in pairwise(markers):
        assert max(nearness_by_xy[tuple(xy)] for xy in far.xy) < min(nearness_by_xy[tuple(xy)] for xy in near.xy)
        assert far.radius < near.radius and far.face.light > near.face.light
    assert markers[-1].face == THEME.unassigned


def test_stems_are_vertical_during_motion():
    cube, (before, after) = get_cube(RUN), (RUN.steps[index].centroids for index in (3, 4))
    for progress in (0.5, 1):
        positions = before + progress * (after - before)
        floor = np.column_stack([positions[:, :2], np.full(3, cube.low[2])])
        stems = get_segments(*get_marks(render_step(RUN, 4, progress, view=VIEW), "stems", Line))
        assert np.allclose(stems, np.stack([cube.project_xyz(floor), cube.project_xyz(positions)], axis=1))


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"metric": "cosine"}])
def test_planes_are_equidistant_from_two_nearest_centroids(options):
    run = kv.kmeans(TABLE, 4, **options)
    # Two projections of the same corners determine their 3-D positions.
    rotations = (0, 0), (70, 0)
    one, other = (
        np.vstack([fill.polygons[0] for fill in get_marks(render_rotated(run, rotation), "planes", Polygons)])
        for rotation in rotations
    )
    cubes = [get_cube(run, rotation) for rotation in rotations]
    origin = np.hstack([cube.project_xyz(np.zeros(3)) for cube in cubes])
    axes = np.hstack([cube.project_xyz(np.eye(3)) for cube in cubes]) - origin
    corners = np.linalg.lstsq(axes.T, (np.hstack([one, other]) - origin).T)[0].T
    scale = TABLE.std(ddof=0).to_numpy() if options.get("standardize") else 1
    distances = np.sort(np.linalg.norm((corners[:, None] - run.centroids) / scale, axis=2))
    assert np.allclose(distances[:, 0], distances[:, 1])
    on_walls = (np.isclose(corners, cubes[0].low) | np.isclose(corners, cubes[0].high)).any(axis=1)
    assert (on_walls | np.isclose(distances[:, 1], distances[:, 2])).all()  # a face stops only where it must
    assert ((cubes[0].low - 1e-9 < corners) & (corners < cubes[0].high + 1e-9)).all()


def test_planes_are_omitted_when_false_or_too_many():
    many, wider = kv.kmeans(TABLE, 6), kv.kmeans(TABLE.assign(Debt=np.arange(60) % 7), 3)
    for run in (many, wider, kv.kmeans(TABLE, 3, metric="manhattan"), kv.gaussian_mixture(TABLE, 3, max_iter=2)):
        assert not get_marks(render_step(run, -1, view=VIEW), "planes")
    assert get_marks(render_step(many, -1, view=VIEW, show="boundaries"), "planes")
    assert not get_marks(render_step(RUN, -1, view=VIEW, hide="boundaries"), "planes")
    assert (
        len(get_marks(render_step(kv.kmeans(TABLE, init=CENTERS[[0, 0, 20]]), 2, view=VIEW), "planes", Polygons)) == 1
    )


def test_orbit_is_slow_returns_and_excludes_motion():
    animation, indices = create_animation(RUN, view=VIEW), range(len(RUN.steps))
    frames = build_timeline(animation, indices, 325)
    assert max(frame.key.rotation for frame in frames) > 25 and not frames[-1].key.rotation
    assert all(frame.key.progress == 1 for frame in frames if frame.key.rotation)
    assert all(abs(one.key.rotation - two.key.rotation) / one.duration_ms < 0.03 for one, two in pairwise(frames))
    assert all(members[-1].key.is_keyframe for members in group_frames_by_step(animation, indices).values())
    assert (
        sum(frame.duration_ms for frame in build_timeline(create_animation(RUN, view=VIEW, duration=6), indices))
        == 6000
    )
    assert not any(frame.key.rotation for frame in build_timeline(create_animation(RUN), indices))


def test_orbit_of_short_loop_is_wide_enough_to_see():
    frames = build_timeline(create_animation(RUN, view=VIEW, duration=8), range(len(RUN.steps)))
    assert max(frame.key.rotation for frame in frames) > 20


def test_orbit_frame_matches_rotated_view():
    run = kv.kmeans(TABLE[::6].set_axis(list("ABCDEFGHIJ")), 2)
    frame = create_animation(run, view=VIEW).create_scene().render_frame(FrameKey(4, rotation=20))
    expected_frame = render_rotated(run, (20 * get_cube(run).orbit_direction, 0), 4)
    for layer, kind in [("points", Markers), ("stems", Line), ("planes", Line), ("spokes", Line)]:
        actual, expected = (
            np.vstack([mark.xy for mark in get_marks(item, layer, kind)]) for item in (frame, expected_frame)
        )
        assert np.allclose(actual, expected, equal_nan=True)
    actual, expected = (
        {text.text: text.anchor for text in get_marks(item, "names", Text)} for item in (frame, expected_frame)
    )
    assert len(actual) == 10 and all(np.allclose(actual[name], expected[name]) for name in actual)


def test_gif_contains_orbit(tmp_path):
    with Image.open(RUN.save(tmp_path / "cube.gif", 0, view=VIEW, size=(320, 240), speed=2)) as gif:
        frames = [gif.seek(at) or np.array(gif.convert("L"), int) for at in (0, gif.n_frames // 2, gif.n_frames - 1)]
    assert np.abs(frames[1] - frames[2]).mean() > 3 * np.abs(frames[0] - frames[2]).mean()


def test_limits_are_rejected():
    with pytest.raises(kv.InputError, match="xlim and ylim"):
        RUN.plot(view=VIEW, xlim=(0, 1))


def test_drag_rotates_widget_and_click_selects_point():
    user = WidgetDriver(RUN.widget(view=VIEW))
    user.go("last")
    initial_xy = sort_rows(np.vstack([item.xy for item in user.get_markers("points")]))
    user.drag_through(initial_xy[0], initial_xy[0] + (0.3, -0.05))
    rotation = user.controller._orbit.rotation
    positions = get_cube(RUN, rotation).points
    assert rotation[0] < -20 < 0 < rotation[1] and "Drag to turn" in user.state["note"]
    assert np.allclose(sort_rows(np.vstack([item.xy for item in user.get_markers("points")])), sort_rows(positions))
    user.drag_through(positions[7], positions[7])
    assert RUN.context.format_point_name(7) in user.state["note"]
    user.double_click_at((0, 0))
    assert np.allclose(sort_rows(np.vstack([item.xy for item in user.get_markers("points")])), initial_xy)


def test_drag_rotates_every_cube_of_a_comparison():
    user = WidgetDriver(kv.compare(RUN, kv.kmeans(TABLE, 2)).widget(view=VIEW))
    before = [fill.polygons[0] for fill in get_marks(user.display, "walls", Polygons)]
    user.drag_through((0, 0), (0.2, 0))
    after = [fill.polygons[0] for fill in get_marks(user.display, "walls", Polygons)]
    assert len(after) == 6 and not any(map(np.allclose, before, after, strict=True))


@pytest.mark.parametrize("order", [1, -1])
def test_density_pixel_represents_nearest_point(order):
    rng = np.random.default_rng(0)
    near = rng.random((4500, 3))
    points = np.vstack([near, near - 5 * get_cube(RUN).view_direction])[::order]
    run = kv.kmeans(pd.DataFrame(points, columns=VIEW), 2)
    context = run.context.apply_options(DisplayOptions.from_keywords({"view": VIEW}))
    viewport = Viewport.fit_extent(context.extent, context.projection, (60, 60))
    nearness, bins = context.projection.cube.compute_nearness(), viewport.bin_projection(context.projection)
    squares = (viewport.to_screen(context.projection.points) // 2) @ [1000, 1]
    nearest = pd.Series(nearness).groupby(squares).transform("max").to_numpy()
    assert np.allclose(nearness[bins.indices], nearest[bins.indices], atol=0.005) and bins.counts.max() > 9
