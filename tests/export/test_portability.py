"""Behavior that matters in other programs and on other operating systems."""

import ntpath
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import IPython.display
import pptx
import pytest
from fontTools.ttLib import TTFont, newTable
from matplotlib import font_manager
from PIL import Image

import kmeans_viz as kv
from kmeans_viz.backends import fonts
from kmeans_viz.backends.fonts import find_font_file
from kmeans_viz.playground.runtime import PYPI_NUMPY_WHEEL, locate_runtime

RUN = kv.kmeans([1, 2, 8, 9], 2)


@pytest.mark.parametrize(
    ("shell", "expected"), [(SimpleNamespace(kernel=1), (1, 0)), (object(), (0, 1)), (None, (0, 1))]
)
def test_show_displays_inline_only_in_a_kernel(monkeypatch, shell, expected):
    figure = RUN.plot()
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: shell)
    monkeypatch.setattr(IPython.display, "display", display := Mock())
    monkeypatch.setattr(Image.Image, "show", viewer := Mock())
    figure.show()
    assert (display.call_count, viewer.call_count) == expected


def test_presentation_lists_its_notes_master(tmp_path):
    RUN.save(path := tmp_path / "a.pptx", steps=[0])
    presentation = pptx.Presentation(path)
    assert [child.tag.split("}")[1] for child in presentation.element][:3] == [
        "sldMasterIdLst",
        "notesMasterIdLst",
        "sldIdLst",
    ]
    (relationship_id,) = presentation.element.xpath("p:notesMasterIdLst/p:notesMasterId/@r:id")
    assert presentation.part.related_part(relationship_id) is presentation.slides[0].notes_slide.part.notes_master.part


def test_system_fonts_are_scanned_only_for_an_unknown_family(monkeypatch):
    monkeypatch.setattr(fonts, "register_new_fonts", scan := Mock())
    assert fonts.resolve_font_family("dejavu serif") == fonts.resolve_font_family("serif") == "DejaVu Serif"
    scan.assert_not_called()
    with pytest.raises(kv.InputError):
        fonts.resolve_font_family("No Such Family")
    scan.assert_called_once()


def test_a_font_with_extra_tables_and_no_bold_logs_nothing(tmp_path, monkeypatch, caplog):
    with TTFont(find_font_file("DejaVu Serif", False)) as font:
        font["meta"], font["ZZZZ"] = newTable("meta"), newTable("ZZZZ")
        font["ZZZZ"].data = b"1234"
        for record in font["name"].names:
            if record.nameID in (1, 4, 6, 16):
                record.string = "RegularOnly"
        font.save(tmp_path / "font.ttf")
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    font_manager.fontManager.addfont(tmp_path / "font.ttf")
    caplog.clear()
    for suffix in ("svg", "pdf", "png"):
        RUN.save(tmp_path / f"a.{suffix}", 1, font="RegularOnly")
    RUN.plot(font="RegularOnly").savefig(tmp_path / "b.png")
    assert not caplog.messages
    font_manager.findfont(font_manager.FontProperties(family=["RegularOnly"], weight="bold", size=77))
    assert "font weight" in caplog.text  # other callers still get the warning


def test_runtime_on_another_drive_is_rejected(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(kv.InputError, match="same drive"):
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\pyodide", "C:\\pages"))
        locate_runtime("pyodide", tmp_path / "page.html")


def test_missing_runtime_directory_uses_documented_wheel(tmp_path):
    assert locate_runtime("pyodide", tmp_path / "page.html") == ("./pyodide/", PYPI_NUMPY_WHEEL)
    documentation = (Path(__file__).parents[2] / "docs" / "playground.md").read_text("utf-8")
    assert f"pip download numpy=={PYPI_NUMPY_WHEEL.split('-')[1]} " in documentation
