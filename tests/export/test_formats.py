import os
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib.style
import numpy as np
import pytest
from PIL import Image
from support.decoding import rasterize_to_rgb, to_rgb_array
from support.display_lists import create_animation, render_result_still, render_step
from support.graphics import Box, FunctionLayer

import kmeans_viz as kv
from kmeans_viz.export.formats import (
    ANIMATION_SUFFIXES,
    list_output_paths,
    replace_atomically,
    save_animation,
    validate_run_output_path,
)

SMALL = {"size": (321, 241), "speed": 4}
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs symlinks and file modes")


def test_png_defaults_to_last_step(eight_points, tmp_path):
    for steps, expected in [(None, render_result_still(eight_points)), (3, render_step(eight_points, 3))]:
        path = eight_points.save(tmp_path / "step.PNG", steps=steps)
        assert np.array_equal(to_rgb_array(Image.open(path)), rasterize_to_rgb(expected))


def test_placeholder_numbers_files_and_other_braces_are_literal(eight_points, tmp_path):
    directory = tmp_path / "{step}"
    directory.mkdir()
    pattern, steps = directory / "{0}{x}-{step}.png", [2, -1]
    assert eight_points.save(pattern, steps=steps, **SMALL) == pattern
    files = sorted(directory.iterdir())
    assert [file.name for file in files] == ["{0}{x}-02.png", "{0}{x}-13.png"]
    assert files == list_output_paths(pattern, len(eight_points.steps), steps)
    assert np.array_equal(to_rgb_array(Image.open(files[0])), rasterize_to_rgb(render_step(eight_points, 2, **SMALL)))


@pytest.mark.parametrize(
    ("name", "steps", "cause"),
    [
        ("a.png", slice(3), r"a-\{step\}\.png"),
        ("a-{step}.gif", None, "file per step"),
        ("a-{step}.csv", None, "file per step"),
        ("a.avi", None, "'.avi' is unknown"),
        ("nowhere/a.pdf", None, "does not exist"),
        pytest.param("a" * 300 + ".png", None, "Cannot save", id="long name"),
        pytest.param("a" * 300 + "/a.gif", None, "Cannot save", id="long directory"),
        ("a\0.png", None, "null"),
        ("a.html", 99, "step must be"),
        ("a.webp", [], "none of the steps"),
    ],
)
def test_invalid_arguments_name_cause_and_write_nothing(eight_points, tmp_path, name, steps, cause):
    with pytest.raises(kv.InputError, match=cause):
        eight_points.save(tmp_path / name, steps=steps)
    assert not list(tmp_path.iterdir())


@requires_posix
@pytest.mark.parametrize("name", ["loop.png", "loop.png/a.gif"])
def test_symlink_loop_is_rejected(eight_points, tmp_path, name):
    (tmp_path / "loop.png").symlink_to("loop.png")
    with pytest.raises(kv.InputError, match="symbolic links"):
        eight_points.save(tmp_path / name)


@requires_posix
def test_temporary_file_has_directory_and_mode_of_target(tmp_path):
    default_file, private, link = tmp_path / "usual", tmp_path / ("p" * 250), tmp_path / "link"
    default_file.touch()
    private.touch(0o600)
    link.symlink_to(private)
    for path, mode_source in [(tmp_path / "new", default_file), (link, private)]:
        mode = stat.S_IMODE(mode_source.stat().st_mode)
        with replace_atomically(path) as temporary_path:
            assert temporary_path.parent == tmp_path and stat.S_IMODE(temporary_path.stat().st_mode) == mode
            temporary_path.write_text("new")
        assert stat.S_IMODE(path.stat().st_mode) == mode
    assert link.is_symlink() and private.read_text() == "new"


@pytest.mark.parametrize(
    ("module", "name", "package"), [("imageio_ffmpeg", "a.mp4", "imageio-ffmpeg"), ("pptx", "a.pptx", "python-pptx")]
)
def test_missing_extra_is_rejected_during_validation(tmp_path, monkeypatch, module, name, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(kv.InputError, match=f"pip install {package}"):
        validate_run_output_path(tmp_path / name)


@pytest.mark.parametrize("name", ["a.html", "a.gif", "a.mp4", "a.webp", "a.pdf", "a.pptx", "{step}.png", "{step}.svg"])
def test_interrupted_save_preserves_existing_files(eight_points, tmp_path, name):
    animation = create_animation(eight_points, **SMALL)

    def build_failing_scene(options):
        scene = animation.build_scene(options)

        def get_state(frame_key):
            if frame_key.index == 1:
                raise KeyboardInterrupt

        scene.page.add_panel("failing", Box(0, 0, 0, 0), FunctionLayer("failing", get_state, lambda *_: None))
        return scene

    existing_files = list_output_paths(tmp_path / name, len(animation.steps))
    for file in existing_files:
        file.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        save_animation(replace(animation, build_scene=build_failing_scene), tmp_path / name)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(existing_files, "old")


@pytest.mark.parametrize("suffix", ANIMATION_SUFFIXES)
def test_output_is_independent_of_rcparams(eight_points, tmp_path, suffix, monkeypatch):
    default_path = eight_points.save(tmp_path / f"plain{suffix}", steps=3, **SMALL)
    rc_params = {
        "savefig.bbox": "tight",
        "svg.fonttype": "path",
        "pdf.use14corefonts": True,
        "pdf.inheritcolor": True,
        "pdf.compression": 0,
        "font.family": "serif",
        "path.simplify_threshold": 1.0,
        "path.sketch": (1, 100, 2),
    }
    with matplotlib.style.context(["dark_background", rc_params]), monkeypatch.context() as patch:
        patch.setattr(matplotlib.RcParams, "__setitem__", lambda _, key, value: pytest.fail(f"{key} was set"))
        styled_path = eight_points.save(tmp_path / f"styled{suffix}", steps=3, **SMALL)
    assert styled_path.read_bytes() == default_path.read_bytes()


def test_concurrent_saves_are_identical_while_user_plots(tmp_path):
    script = Path(__file__).with_name("threaded_save_script.py")
    process = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    for suffix in ANIMATION_SUFFIXES:
        files = list(tmp_path.glob(f"*{suffix}"))
        assert len(files) == 4 and len({file.read_bytes() for file in files}) == 1, suffix
    assert ">Threads</text>" in (tmp_path / "0.svg").read_text("utf-8")


@pytest.mark.parametrize("suffix", ANIMATION_SUFFIXES)
def test_comparison_saves_in_every_format(eight_points, tmp_path, suffix):
    path = kv.compare(eight_points, eight_points).save(tmp_path / f"a{suffix}", steps=3, **SMALL)
    signatures = {".html": b"<!doctype", ".mp4": b"ftyp", ".pptx": b"PK", ".srt": b"1\n00:00", ".txt": b"step by"}
    assert signatures.get(suffix, suffix[1:].encode()).lower() in path.read_bytes()[:50].lower()


def test_gif_imports_no_other_formats_library(tmp_path):
    code = "import sys, kmeans_viz as kv; kv.kmeans([1, 2, 8], 2).save(sys.argv[1], 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.gif"], text=True).split()
    assert not {"pptx", "pydyf", "imageio_ffmpeg", "fontTools.subset", "matplotlib.figure"} & set(loaded)
