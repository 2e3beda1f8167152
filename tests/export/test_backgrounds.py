import io
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageSequence
from pptx import Presentation
from support.display_lists import create_animation, render_step

import kmeans_viz as kv
from kmeans_viz.backends.agg import Rasterizer
from kmeans_viz.cli import main
from kmeans_viz.graphics.display_list import Text
from kmeans_viz.graphics.theme import Theme, compute_contrast
from kmeans_viz.graphics.timeline import build_timeline
from kmeans_viz.options import DisplayOptions

SIZE = (320, 200)


@pytest.mark.parametrize("theme_name", [None, "light", "dark", "print"])
def test_text_and_clusters_have_contrast_on_any_background(theme_name):
    for rgb in product((0, 0.47, 1), repeat=3):
        theme = Theme.from_options(DisplayOptions.from_keywords({"background": rgb, "theme": theme_name}))
        background = theme.background.light
        assert theme.background.dark == background
        assert min(compute_contrast(color.light, background) for color in (theme.foreground, theme.muted)) >= 4.5
        if theme_name != "print":
            assert min(compute_contrast(color.light, background) for color in theme.palette[:5]) >= 2.3
            assert len(set(theme.palette[:10])) == 10


@pytest.mark.parametrize("background", ["gray", "#8c1515", "gold"])
def test_text_on_the_page_has_contrast(default_run, background):
    display = render_step(default_run, 0, background=background, hide="algorithm")
    texts = [mark for layer in display.layers for mark in layer.marks if isinstance(mark, Text)]
    assert min(compute_contrast(text.color.light, display.background.light) for text in texts) >= 4.5


def test_white_background_keeps_the_light_palette():
    white, light = (DisplayOptions.from_keywords(options) for options in ({"background": "w"}, {"theme": "light"}))
    assert Theme.from_options(white) == Theme.from_options(light)


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
def test_command_fills_the_background(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    assert main(["--background", "navy", "--size", "320x200", "--steps", "0", "-o", str(path)]) == 0
    with Image.open(path) as image:
        assert image.convert("RGBA").getpixel((0, 0)) == (0, 0, 128, 255)


def test_transparent_png_over_white_equals_the_default(default_run, tmp_path):
    with (
        Image.open(default_run.save(tmp_path / "a.png", size=SIZE, background="transparent")) as transparent,
        Image.open(default_run.save(tmp_path / "b.png", size=SIZE)) as opaque,
    ):
        alpha = np.asarray(transparent)[..., 3]
        assert alpha[0, 0] == 0
        assert (alpha < 64).mean() > 0.75
        composite = Image.alpha_composite(Image.new("RGBA", SIZE, "white"), transparent).convert("RGB")
        assert np.abs(np.asarray(composite, int) - opaque).mean() < 1


def test_transparent_webp_leaves_no_trace_of_earlier_frames(default_run, tmp_path):
    options = {"size": SIZE, "background": "transparent", "duration": 1}
    animation = create_animation(default_run, **options)
    scene, frames = animation.create_scene(), build_timeline(animation, [3, 4])
    with Image.open(default_run.save(tmp_path / "x.webp", steps=[3, 4], **options)) as image:
        for decoded, frame in zip(ImageSequence.Iterator(image), frames, strict=True):
            pixels, expected = np.asarray(decoded), Rasterizer().rasterize_frame(scene.render_frame(frame.key))
            assert np.array_equal(pixels[..., 3], expected[..., 3])
            assert np.array_equal(pixels[pixels[..., 3] > 0], expected[pixels[..., 3] > 0])


def test_other_formats_with_alpha_are_transparent(default_run, tmp_path):
    with kv.style(background="transparent", size=SIZE):
        svg, pdf, pptx = (default_run.save(tmp_path / f"x.{suffix}", -1) for suffix in ("svg", "pdf", "pptx"))
        frames, figure = default_run.frames(), default_run.plot()
    assert ElementTree.parse(svg).find("{*}rect").get("fill") == "none"
    with pypdfium2.PdfDocument(pdf) as document:
        assert document[0].render(fill_color=(255, 0, 0, 255)).to_pil().getpixel((1, 1))[:3] == (255, 0, 0)
    title, picture = Presentation(pptx).slides[0].shapes
    assert title.top + title.height <= 0
    assert Image.open(io.BytesIO(picture.image.blob)).getpixel((0, 0))[3] == 0
    assert np.asarray(frames[:2])[:, 0, 0, 3].tolist() == [0, 0]
    assert Image.open(io.BytesIO(figure._repr_png_())).getpixel((0, 0))[3] == 0


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_formats_without_alpha_refuse_transparency(default_run, tmp_path, suffix):
    with pytest.raises(kv.InputError, match=f"{suffix} has no alpha channel"):
        default_run.save(tmp_path / f"x.{suffix}", background="transparent")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("background", ["nvy", 3, "", "#00000080", ["red"]])
def test_invalid_background_is_refused(default_run, background):
    with pytest.raises(kv.InputError, match="background must be"):
        default_run.plot(background=background)
