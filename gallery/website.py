"""Write the gallery as a static site, with live players and the playground. Every link in it is relative."""

import argparse
import re
import shutil
from html import escape
from pathlib import Path
from string import Template

from pictures import GALLERY_DIRECTORY, IMPORT, PICTURES, Picture, run_code
from PIL import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

import kmeans_viz as kv

PAGE = Template((GALLERY_DIRECTORY / "website.html").read_text("utf-8"))
THUMBNAIL = (640, 400)
MARKDOWN_LINK = re.compile(r"\[([^]]+)\]\(([^)]+)\)")


def write_site(directory: Path, runtime: Path | None = None, pictures: list[Picture] = PICTURES) -> Path:
    """The path of the front page, which leads with the first picture. Each picture has a page of its own too."""
    media = directory / "media"
    media.mkdir(parents=True, exist_ok=True)
    if runtime:
        shutil.copytree(runtime, media / "pyodide", dirs_exist_ok=True)
    shutil.copy(GALLERY_DIRECTORY / "website.css", directory / "style.css")
    playground = next(picture for picture in pictures if picture.page)

    def write_page(name: str, title: str, body: str) -> Path:
        page = directory / f"{name}.html"
        page.write_text(PAGE.substitute(title=escape(title), playground=playground.name, body=body), "utf-8")
        return page

    for picture, following in zip(pictures, [*pictures[1:], pictures[0]], strict=True):
        _write_media(picture, media, "pyodide" if runtime else None)
        next_link = f'<p class="next"><a href="{following.name}.html">Next: {escape(following.finding)}</a></p>'
        write_page(
            picture.name,
            picture.finding,
            f"<h1>{escape(picture.finding)}</h1>{_format_picture_page(picture)}{next_link}",
        )
    return write_page("index", "k-means, one step at a time", _format_front_page(pictures))


def _is_live(picture: Picture) -> bool:
    return picture.player or picture.file.endswith(".gif")


def _write_media(picture: Picture, media: Path, runtime: str | None) -> None:
    shutil.copy(GALLERY_DIRECTORY / picture.file, media)
    if _is_live(picture):
        run_code(picture.format_code(f"{picture.name}.html", runtime), media)
    for theme in ("light", "dark"):
        thumbnail = f"{picture.name}-{theme}.png"
        if picture.page:
            with Image.open(GALLERY_DIRECTORY / picture.file) as animation:
                animation.seek(animation.n_frames - 1)
                animation.save(media / thumbnail)
        else:
            hidden_parts = ["headline", "caption"] if picture.panels else ["panels"]
            with kv.style(theme=theme, size=THUMBNAIL, hide=[*hidden_parts, "notes"]):
                run_code(picture.format_code(thumbnail), media)


def _format_front_page(pictures: list[Picture]) -> str:
    first, *others = pictures
    return f"""
<h1>k-means, one step at a time</h1>
<p class="lead">Press Next for each step, or turn on Predict and call the move first.</p>
{_format_embed(first)}
<p class="links"><a href="{first.name}.html">The code that made this, and its GIF</a></p>
<h2>Make your own</h2>
<p>In a copy of the package's source, with Python 3.15:</p>
<pre tabindex="0"><code>pip install . &amp;&amp; kmeans-viz</code></pre>
<h2>More to explore</h2>
<ul class="cards">{"".join(map(_format_card, others))}</ul>
{"".join(map(_format_credit, others))}"""


def _format_card(picture: Picture) -> str:
    kind = "Playground" if picture.page else "Player" if _is_live(picture) else "Picture"
    return f"""
<li><a href="{picture.name}.html">
<picture>
<source srcset="media/{picture.name}-dark.png" media="(prefers-color-scheme: dark)">
<img src="media/{picture.name}-light.png" alt="" loading="lazy">
</picture>
<span>{escape(picture.finding)}</span> <small>{kind}</small>
</a></li>"""


def _format_embed(picture: Picture) -> str:
    if not _is_live(picture):
        return f'<img class="stage" src="media/{picture.file}" alt="{escape(picture.alt)}">'
    classes = "stage playground" if picture.page else "stage"
    source = f"media/{picture.name}.html?theme=system"
    return f'<iframe class="{classes}" src="{source}" title="{escape(picture.finding)}" allowfullscreen></iframe>'


def _format_picture_page(picture: Picture) -> str:
    shown = f"{picture.name}.html" if _is_live(picture) else picture.file
    code = highlight(f"{IMPORT}\n{picture.format_code(shown)}", PythonLexer(), HtmlFormatter(nowrap=True))
    # A playground's page may look for its Python beside it, so it is not offered alone.
    files = [picture.file] if picture.page or shown == picture.file else [shown, picture.file]
    downloads = (f'<a href="media/{file}" download>Download {file}</a>' for file in files)
    return f"""
{_format_embed(picture)}
<p class="links"><a href="media/{shown}">Open by itself</a> {" ".join(downloads)}</p>
<p>{escape(picture.alt)}</p>
<pre tabindex="0"><code>{code}</code></pre>
{_format_credit(picture)}"""


def _format_credit(picture: Picture) -> str:
    linked = MARKDOWN_LINK.sub(r'<a href="\2">\1</a>', escape(picture.credit))
    return f'<p class="credit">{linked}</p>' if linked else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", nargs="?", type=Path, default=GALLERY_DIRECTORY / "site", help="by default, gallery/site"
    )
    parser.add_argument("--runtime", type=Path, help="a copy of Pyodide to include, so that the site needs no other")
    arguments = parser.parse_args()
    if arguments.runtime and not (arguments.runtime / "pyodide.mjs").is_file():
        parser.error(f"{arguments.runtime} is not a directory with pyodide.mjs")
    print(write_site(arguments.directory, arguments.runtime))


if __name__ == "__main__":
    main()
