"""Extract the text of printed sheets, page by page."""

import subprocess

import pypdfium2


def read_pdf_pages(pdf):
    """Return the text of each page of `pdf`, a path or bytes."""
    return [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(pdf)]


def compile_latex_pages(path, engine="pdflatex"):
    """Compile `path`, assert that no box overflows the margins, and return the text of each page."""
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", path.name]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1500:]
    assert "Overfull" not in process.stdout
    return read_pdf_pages(path.with_suffix(".pdf"))
