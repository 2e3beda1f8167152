"""Run the code in pictures.toml, and write its pictures and README.md beside it.

python gallery/build.py                  # all of them
python gallery/build.py kmeans mixture   # some
"""

import argparse

from pictures import GALLERY_DIRECTORY, IMPORT, PICTURES, run_code
from screen_recording import record_playground

HEADER = f"""# Gallery

Each picture is made by the lines under it, after this one:

```python
{IMPORT}```
"""
SECTION = """
## {picture.finding}

![{picture.alt}]({picture.file})

```python
{picture.code}```
{credit}"""
FOOTER = """
## Host this gallery

```sh
python gallery/website.py my-site
```

This writes a static site, with a live player for each run and the playground, that any web server can host under any
path. It needs scikit-learn for the photograph and the digits. Only the playground fetches anything from elsewhere: add
`--runtime DIRECTORY` to serve [your own copy of its Python](../docs/playground.md#without-the-internet).

The site and this page both come from [pictures.toml](pictures.toml). After changing it, run `python gallery/build.py`,
which films the playground as the tests drive it, and so needs the `dev` extra, Chromium and npm.
"""


def format_page() -> str:
    sections = (SECTION.format(picture=each, credit=f"\n{each.credit}\n" if each.credit else "") for each in PICTURES)
    return HEADER + "".join(sections) + FOOTER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    pictures = {picture.name: picture for picture in PICTURES}
    names = parser.parse_args().names or pictures
    if unknown := [name for name in names if name not in pictures]:
        parser.error(f"there is no picture called {unknown[0]}; choose from {', '.join(pictures)}")
    (GALLERY_DIRECTORY / "README.md").write_text(format_page(), "utf-8")
    for picture in (pictures[name] for name in names):
        if picture.page:
            record_playground(picture, GALLERY_DIRECTORY)
        else:
            run_code(picture.code, GALLERY_DIRECTORY)
        print(f"{(GALLERY_DIRECTORY / picture.file).stat().st_size / 1e3:6,.0f} kB  {picture.file}")


if __name__ == "__main__":
    main()
