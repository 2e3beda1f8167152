"""Concatenation of JavaScript modules into one, so that the package needs no build step."""

import re
from functools import cache
from pathlib import Path

WEB_DIRECTORY = Path(__file__).parent
RELATIVE_IMPORT = re.compile(r'^import \{[^}]*\} from "(\.[^"]+)";\n', re.MULTILINE)


@cache
def bundle_javascript(entry: Path) -> str:
    """Return the source of `entry`, preceded by that of its relative imports. Only `entry` keeps its exports.

    The modules share one scope, so their top-level names must differ, and an import cannot use `as`.
    """
    *dependencies, source = _collect_modules(entry.resolve(), {}).values()
    return re.sub(r"^export ", "", "".join(dependencies), flags=re.MULTILINE) + source


def _collect_modules(path: Path, sources: dict[Path, str]) -> dict[Path, str]:
    """Add the source of `path` to `sources`, after its dependencies and without its relative imports."""
    if path not in sources:
        source = path.read_text("utf-8")
        for specifier in RELATIVE_IMPORT.findall(source):
            _collect_modules((path.parent / specifier).resolve(), sources)
        sources[path] = RELATIVE_IMPORT.sub("", source)
    return sources
