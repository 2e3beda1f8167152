"""Zero-width characters, control characters and lone surrogates in user text."""

import re
import shutil

import pandas as pd
import pytest
from support.printing import compile_latex_pages, read_pdf_pages

import kmeans_viz as kv

pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "ignore:No installed font")

INVISIBLE = "\ufeff\u200b\u200c\u200d\u2060\u00ad\u202e\u2068\ufe0f\u034f\U000e0041\x00\x1b"
PERSIAN = "علی\u200cرضا"
POINTS = [(2, 10), (2, 5), (8, 4), (5, 8), (7, 5), (6, 4)]


def make_run(suffix):
    index = pd.Index([f"{letter}{suffix}" for letter in "ABCDEF"], dtype=object)
    return kv.kmeans(pd.DataFrame(POINTS, index, pd.Index([f"width{suffix}", "depth"], dtype=object)), 2)


@pytest.mark.parametrize("engine", ["pdflatex", "lualatex"])
def test_class_set_with_invisible_characters_compiles(tmp_path, engine):
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    homework = kv.class_set([f"Ann{INVISIBLE}", PERSIAN, "Ben\ud800"])
    text = "".join(compile_latex_pages(homework.save_key(tmp_path / "key.tex", title=f"{INVISIBLE}Quiz"), engine))
    assert all(expected in text for expected in ("Ann", "Ben?", "Quiz"))


def test_latex_joins_letters_except_at_non_joiner(tmp_path):
    def get_outline(name):
        source = kv.class_set([name]).save_key(tmp_path / "key.tex").read_text(encoding="utf-8")
        ((width, path),) = re.findall(r"\\shaped\{([\d.]+)\}\{([^}]+)\}", source)
        return float(width), path

    assert get_outline("ببب")[0] < 0.7 * get_outline("ب\u200cب\u200cب")[0]
    assert get_outline("ببب")[1] != get_outline("ب\u200cب\u200cب")[1]


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_sheets_keep_joiners_and_drop_other_invisible_characters(tmp_path, suffix):
    homework = kv.class_set([PERSIAN, "An\u200b\u202en\x00"])
    for save in (homework.save, homework.save_key):
        text = save(tmp_path / f"sheet{suffix}").read_text(encoding="utf-8")
        assert PERSIAN in text
        assert "Ann" in text
        assert "\x00" not in text


def test_invisible_characters_still_seed_problem():
    homework = kv.class_set(["Ann\u200b", "Ann"])
    assert homework["Ann\u200b"].inertia == pytest.approx(25.416666666666664)  # as in release 0.3.0


def test_student_can_be_looked_up_by_printed_name():
    homework = kv.class_set(["Ann\u200b"])
    assert homework["Ann"] is homework["Ann\u200b"]


def test_student_needs_visible_name():
    with pytest.raises(kv.InputError, match="non-empty string"):
        kv.class_set(["\u200b"])


def test_byte_order_mark_is_not_drawn(tmp_path):
    path = make_run("\ufeff").save(tmp_path / "run.pdf", 0, title="\ufeffTi\ufefftle")
    assert "Title" in read_pdf_pages(path)[0]


@pytest.mark.parametrize("text", ["\ud800", INVISIBLE], ids=["surrogate", "invisible"])
def test_names_can_be_written_in_every_format(tmp_path, text):
    run, options = make_run(text), {"title": f"T{text}", "cluster_names": [f"a{text}", "b"]}
    for suffix in ("png", "svg", "pdf", "pptx", "gif", "html"):
        assert run.save(tmp_path / f"run.{suffix}", 2, size=(320, 240), **options).stat().st_size
    for suffix in ("tex", "html", "md"):
        assert "width" in run.worksheet(tmp_path / f"sheet.{suffix}", **options).read_text(encoding="utf-8")
    assert b"width" in run.table(1)._repr_html_().encode()
    assert run.table(1).to_frame().to_csv().encode()
    assert kv.class_set([f"Ann{text}"]).key().to_csv().encode()


def test_surrogates_in_any_input_form_reach_csv_as_question_marks(tmp_path):
    names = [f"{letter}\ud800" for letter in "ABCDEF"]
    with_name_column = pd.DataFrame(POINTS, columns=["x", "y"]).assign(name=pd.Series(names, dtype=object))
    for run in (
        make_run("\ud800"),
        kv.kmeans(dict(zip(names, POINTS, strict=True)), 2),
        kv.kmeans(with_name_column, 2),
    ):
        assert "A?" in run.save(tmp_path / "run.csv").read_text(encoding="utf-8-sig")
