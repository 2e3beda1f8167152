"""The records of pictures.toml, and how to run one."""

import contextlib
import re
import runpy
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

GALLERY_DIRECTORY = Path(__file__).resolve().parent
IMPORT = "import kmeans_viz as kv\n"
DURATION = re.compile(r", duration=\d+")  # it keeps a GIF small; a player's reader sets the pace


@dataclass(frozen=True)
class Picture:
    file: str
    finding: str
    alt: str
    code: str
    credit: str = ""
    player: bool = False
    page: str = ""
    panels: bool = False

    @property
    def name(self) -> str:
        return Path(self.file).stem

    def format_code(self, file: str, runtime: str | None = None) -> str:
        """The code, changed to write another file. `runtime` is where a playground's page finds Python."""
        arguments = f'"{file}", runtime="{runtime}"' if self.page and runtime else f'"{file}"'
        code = self.code.replace(f'"{self.page or self.file}"', arguments)
        return code if file.endswith(".gif") else DURATION.sub("", code)


PICTURES = [
    Picture(**record) for record in tomllib.loads((GALLERY_DIRECTORY / "pictures.toml").read_text("utf-8"))["picture"]
]


def run_code(code: str, directory: Path) -> dict[str, Any]:
    """Run `code` with `directory` as the working directory, and return its global variables."""
    with tempfile.TemporaryDirectory() as script_directory, contextlib.chdir(directory):
        # `trace_function` can display only source code that is in a file.
        script = Path(script_directory, "picture.py")
        script.write_text(IMPORT + code, "utf-8")
        return runpy.run_path(str(script))
