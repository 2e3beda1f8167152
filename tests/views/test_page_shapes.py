import pytest
from support.display_lists import get_panel, render_step

import kmeans_viz as kv


@pytest.mark.parametrize("size", [(1080, 1080), (500, 500), (1080, 1350), (1080, 1920), (375, 667)])
def test_plot_covers_most_of_a_square_or_vertical_page(default_run, size):
    for run in default_run, kv.kmeans(kv.datasets.customers(), 3, standardize=True):
        display = render_step(run, 4, size=size)
        box = get_panel(display, "plane").box
        assert box.width * box.height > 0.5 * display.size[0] * display.size[1]


def test_square_page_has_side_panels_on_request(default_run):
    display = render_step(default_run, 4, size=(1080, 1080), show="panels")
    assert {"algorithm", "inertia"} <= {panel.name for panel in display.panels}
