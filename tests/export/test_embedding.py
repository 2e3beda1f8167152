"""Runs the manual's Beamer, Quarto and iframe examples in the real programs, where those are installed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.decoding import read_pdf_pages

MANUAL = Path(__file__).parents[2] / "docs" / "publishing.md"


def read_code_block(language):
    return re.search(rf"^(`{{3,}}){language}\n(.*?)^\1$", MANUAL.read_text("utf-8"), re.S | re.M)[2]


def has_player(page):
    page.locator("canvas").first.wait_for()
    return page.get_by_role("button").count() > 0


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_beamer_steps_through_every_page(default_run, tmp_path):
    if subprocess.run(["kpsewhich", "beamer.cls", "pgffor.sty"], capture_output=True).returncode:
        pytest.skip("Beamer or PGF is not installed")
    default_run.save(tmp_path / "kmeans.pdf")
    (tmp_path / "talk.tex").write_text(read_code_block("latex"))
    process = subprocess.run(["pdflatex", "-halt-on-error", "talk"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0 and "Overfull" not in process.stdout, process.stdout
    for (_, text), step in zip(read_pdf_pages(tmp_path / "talk.pdf"), default_run.steps, strict=True):
        assert " ".join(step.caption.split()) in text


@pytest.mark.browser
@pytest.mark.quarto
@pytest.mark.skipif(not shutil.which("quarto"), reason="Quarto is not on PATH")
def test_quarto_embeds_player_in_slide(tmp_path, browser):
    (tmp_path / "talk.qmd").write_text(read_code_block("markdown"))
    environment = {**os.environ, "QUARTO_PYTHON": sys.executable}
    subprocess.run(["quarto", "render", "talk.qmd"], cwd=tmp_path, env=environment, check=True, timeout=300)
    page = browser.new_page()
    page.goto((tmp_path / "talk.html").as_uri())
    assert has_player(page)


@pytest.mark.browser
def test_iframe_embeds_player(default_run, tmp_path, browser):
    default_run.save(tmp_path / "kmeans.html")
    (tmp_path / "post.html").write_text(read_code_block("html"))
    page = browser.new_page()
    page.goto((tmp_path / "post.html").as_uri())
    assert has_player(page.frame_locator("iframe"))
