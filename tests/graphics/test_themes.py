import numpy as np
import pytest
from scipy.spatial.distance import pdist

from kmeans_viz.graphics.theme import Theme, parse_hex_color
from kmeans_viz.options import THEME_NAMES, DisplayOptions

THEMES = {name: Theme.from_options(DisplayOptions(theme=name)) for name in THEME_NAMES}

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "usual": np.eye(3),
    "protanopia": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deuteranopia": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.01182, 0.04294, 0.968881],
    ],
    "tritanopia": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.3039],
    ],
}
RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def to_lab(colors, vision):
    linear = np.clip(np.array(colors) ** 2.2 @ np.transpose(VISION[vision]), 0, 1)
    x, y, z = np.cbrt(linear @ RGB_TO_XYZ.T / RGB_TO_XYZ.sum(axis=1)).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_colours_stay_apart_under_colour_blindness(theme, vision):
    colors = [np.divide(parse_hex_color(color.light), 255) for color in THEMES[theme].palette]
    assert pdist(to_lab(colors[:5], vision)).min() > 20
    assert pdist(to_lab(colors[:10], vision)).min() > 12


@pytest.mark.parametrize("theme", THEMES)
def test_no_two_of_twenty_clusters_share_colour_and_shape(theme):
    assert len({(THEMES[theme].get_color(i), THEMES[theme].get_marker(i)) for i in range(20)}) == 20


def test_print_is_greyscale(default_run):
    figure = default_run.plot(5, theme="print")
    figure.canvas.draw()
    assert not np.ptp(np.asarray(figure.canvas.buffer_rgba())[..., :3], axis=2).any()
