"""The saved page's Python code, run in Pyodide under Node.js."""

import json
import shutil
import subprocess

import pytest
from support.browser import fetch_pyodide

from kmeans_viz.playground import deferred_import, runtime, serialization

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not on PATH")]

NODE_SCRIPT = """
import { text } from "node:stream/consumers";
const { loadPyodide } = await import("./pyodide.mjs");
const python = await loadPyodide({ packages: ["numpy"] });
try {
  python.runPython(await text(process.stdin));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
"""
IMPORT_ALL_MODULES = """
import importlib, pathlib, sys
assert sys.platform == "emscripten"
for name, code in sources.items():
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(code, "utf-8")
importlib.invalidate_caches()
for name in sources:
    importlib.import_module(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
"""
# `base` and `derived` import each other, so making the lazy import eager would fail.
MODULES_WITH_LAZY_IMPORTS = {
    "base": """
from dataclasses import dataclass
lazy import numpy as np
lazy import pandas as pd
lazy import tkinter
lazy import xml.dom.minidom
lazy import xml.sax.saxutils
lazy from math import tau
lazy from kmeans_viz import derived, unbundled
lazy from kmeans_viz.derived import Derived, Other as Renamed

HALF_TAU = tau / 2

@dataclass
class Base:
    frame: pd.DataFrame | None = None
    child: Derived | None = None

def is_renamed(value):
    match value:
        case Renamed():
            return True
    return False

def shadow_import(np):
    return np

def use_imports():
    return [Derived is derived.Derived, int(np.sum([1, 2])), xml.sax.saxutils.escape("<"), xml.dom.minidom.__name__]
""",
    "derived": "from kmeans_viz.base import Base\nclass Derived(Base): pass\nclass Other: pass",
    "unbundled": "import scipy",
}


def run_in_pyodide(sources, code):
    """Import every module of `sources`, run `code`, and return the JSON that it prints last."""
    result = subprocess.run(
        ["node", "--input-type=module", "--eval", NODE_SCRIPT],
        input=f"import json\nsources = {sources!r}\n{IMPORT_ALL_MODULES}\n{code}",
        cwd=fetch_pyodide(),
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def test_every_bundled_module_imports():
    sources = runtime.collect_sources(serialization.__name__)
    modules = run_in_pyodide(sources, "print(json.dumps([n for n in sys.modules if n.startswith('kmeans_viz')]))")
    assert serialization.__name__ in modules and len(modules) == len(sources)


def test_lazy_imports_load_on_first_use_or_are_dropped(tmp_path, monkeypatch):
    helper_path = tmp_path / f"{deferred_import.__name__.replace('.', '/')}.py"
    helper_path.parent.mkdir(parents=True)
    shutil.copy(deferred_import.__file__, helper_path)
    for name, code in MODULES_WITH_LAZY_IMPORTS.items():
        (tmp_path / "kmeans_viz" / f"{name}.py").write_text(code)
    monkeypatch.setattr(runtime, "ROOT", tmp_path)
    sources = runtime.collect_sources.__wrapped__("kmeans_viz.derived")
    assert "kmeans_viz/unbundled.py" not in sources
    code = """
from kmeans_viz import base, derived
print(json.dumps([
    base.is_renamed(derived.Other()), base.is_renamed(1), base.shadow_import(7), round(base.HALF_TAU, 2),
    base.use_imports(), [name for name in ("pd", "unbundled") if hasattr(base, name)],
]))
"""
    assert run_in_pyodide(sources, code) == [True, False, 7, 3.14, [True, 3, "&lt;", "xml.dom.minidom"], []]
