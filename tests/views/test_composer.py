"""The page composer's layout rules and extension points, with a data view that only records its placements."""

import itertools
from dataclasses import dataclass, field, replace

import pytest
from support.charts import get_panel_texts

import kmeans_viz as kv
from kmeans_viz.graphics.page import FrameKey, FunctionLayer
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views import step_panels
from kmeans_viz.views.composer import ChartColumn, PageSpec, compose_page
from kmeans_viz.views.grid import Cell, Heading, ViewFrame
from kmeans_viz.views.pages import compose_run_page

SIZES = [(960, 540), (400, 900), (1800, 400), (500, 500)]


@dataclass
class RecordingView:
    context: object
    aspect_ratio: float = 1.5
    placements: list = field(default_factory=list)

    def measure_plot_area(self, page, box):
        return box._replace(left=box.left + 30, width=box.width - 30, height=box.height - 20)

    def add_panels(self, page, placement, get_frame):
        self.placements.append(placement)
        page.add_panel("view", placement.box)


def has_overlap(first, second):
    overlaps_in_x = first.left < second.right and second.left < first.right
    return overlaps_in_x and first.top < second.bottom and second.top < first.bottom


def add_empty_charts(page, boxes):
    for box in boxes:
        page.add_panel("chart", box)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("cell_count", "chart_count"), [(1, 0), (1, 2), (2, 1), (5, 1), (12, 0)])
def test_panels_are_inside_page_and_do_not_overlap(default_run, size, cell_count, chart_count):
    view = RecordingView(default_run.context)
    cells = [Cell(view, heading=Heading("Title", lambda key: ("detail",)))] * cell_count
    spec = PageSpec(cells, [ChartColumn(chart_count, add_empty_charts, 0.4)], ["A footnote."])
    page = compose_page(spec, DisplayOptions(size=size, title="A title"))
    panels = page.render_frame(FrameKey(0)).panels
    names = [panel.name for panel in panels]
    assert (names.count("view"), names.count("heading"), names.count("chart")) == (cell_count, cell_count, chart_count)
    assert len({placement.box[2:] for placement in view.placements}) == 1
    for box in (panel.box for panel in panels):
        assert 0 <= box.left < box.right <= page.width and 0 <= box.top < box.bottom <= page.height
    assert not any(has_overlap(first.box, second.box) for first, second in itertools.combinations(panels, 2))


def test_shared_axes_label_only_outer_cells(default_run):
    view = RecordingView(default_run.context)
    compose_page(PageSpec([Cell(view)] * 5, shares_axes=True), DisplayOptions())
    assert [placement.labeled_axes for placement in view.placements] == [
        *[(False, True), (False, False), (True, False)],
        *[(True, True), (True, False)],
    ]


@pytest.mark.parametrize(("cell_count", "show", "expected"), [(2, (), set()), (9, (), {"axes"}), (9, ("axes",), set())])
def test_small_cells_hide_axes_unless_requested(default_run, cell_count, show, expected):
    view = RecordingView(default_run.context)
    compose_page(PageSpec([Cell(view)] * cell_count), DisplayOptions(show=frozenset(show)))
    assert view.placements[0].hidden_parts == expected


def test_text_shrinks_until_content_fits_then_raises(default_run):
    def compose_with_minimum(min_cell_size):
        spec = PageSpec([Cell(RecordingView(default_run.context))], min_cell_size=min_cell_size)
        return compose_page(spec, DisplayOptions())

    assert compose_with_minimum(300).options.text_size == 1
    assert 0.75 <= compose_with_minimum(500).options.text_size < 1
    with pytest.raises(kv.InputError, match=r"size=\(960, 540\) is too small"):
        compose_with_minimum(700)


def test_heading_receives_cell_frame_key_and_drops_trailing_details(default_run):
    context = default_run.context
    heading = Heading("Title", lambda key: (f"step {key.index}", "short", "long " * 40))
    cell = Cell(RecordingView(context), lambda key: ViewFrame(context, FrameKey(key.index + 3)), heading)
    display = compose_page(PageSpec([cell]), DisplayOptions()).render_frame(FrameKey(2))
    assert get_panel_texts(display, "heading") == [["Title", "step 5 · short"]]


def test_registered_side_panel_appears_only_for_spec_that_names_it(default_run, monkeypatch):
    def add_step_panel(page, box, context, get_frame):
        def draw_index(builder, index):
            builder.add_text((box.left, box.bottom), str(index), 12, builder.theme.foreground)

        page.add_panel("custom", box, FunctionLayer("index", lambda key: get_frame(key).step.index, draw_index))

    monkeypatch.setattr(step_panels, "_REGISTRY", step_panels._REGISTRY.copy())
    step_panels.register_side_panel("custom", add_step_panel)
    context, trace = default_run.context, default_run.context.trace
    spec = replace(trace.spec, layer_names=trace.spec.layer_names | {"custom"})
    extended = replace(context, trace=replace(trace, spec=spec))
    assert get_panel_texts(compose_run_page(extended).render_frame(FrameKey(4)), "custom") == [["4"]]
    assert not get_panel_texts(compose_run_page(context).render_frame(FrameKey(4)), "custom")
