"""What the saved page needs to run Python: the location of Pyodide, and a bundle of this package's source.

Pyodide has Python 3.14, so the bundler rewrites `lazy` imports. They stay deferred, as an eager one could be circular.
"""

import ast
import os
import sys
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlsplit

from kmeans_viz.errors import InputError
from kmeans_viz.export.formats import PathLike
from kmeans_viz.playground import deferred_import

PYODIDE_VERSION = "314.0.8"
PUBLIC_RUNTIME = f"https://cdn.jsdelivr.net/pyodide/v{PYODIDE_VERSION}/full/"
PYPI_NUMPY_WHEEL = "numpy-2.6.0-cp314-cp314-pyemscripten_2026_0_wasm32.whl"  # as pinned in docs/playground.md
ROOT = Path(__file__).parents[2]
HELPER_IMPORT = f"from {deferred_import.__name__} import DeferredImport as _DeferredImport, resolve_import as _resolve"
AVAILABLE_PACKAGES = sys.stdlib_module_names | {"numpy"}


def locate_runtime(runtime: PathLike | None, page: Path) -> tuple[str, str]:
    """Return Pyodide's URL relative to `page`, and the name of a numpy wheel to prefer to that in its lock file."""
    if runtime is None:
        return PUBLIC_RUNTIME, ""
    if not isinstance(runtime, str | os.PathLike) or not os.fspath(runtime):
        raise InputError(f"runtime must be the directory or URL of a copy of Pyodide, not {runtime!r}.")
    if isinstance(runtime, str) and "://" in runtime:
        if urlsplit(runtime).scheme not in ("http", "https"):
            raise InputError(f"runtime must be a directory, or a URL that starts with http or https, not {runtime!r}.")
        return runtime.rstrip("/") + "/", ""
    runtime_path = Path(os.path.expanduser(runtime))  # noqa: PTH111 (pathlib's raises for an unknown user)
    directory = page.absolute().parent / runtime_path
    wheels = sorted(wheel.name for wheel in directory.glob("numpy-*wasm32.whl"))
    # A relative directory may be filled later, where the page is served.
    if (runtime_path.is_absolute() or directory.exists()) and not (wheels and (directory / "pyodide.mjs").is_file()):
        raise InputError(
            f"runtime is {str(runtime)!r}, but that is not a directory with pyodide.mjs and a numpy wheel."
        )
    try:
        relative = Path(os.path.relpath(directory, page.absolute().parent))
    except ValueError:  # Windows has no relative path between drives
        raise InputError(
            f"runtime is {str(runtime)!r}, which is not on the same drive as {str(page)!r}, so the page cannot "
            "refer to it. Copy the directory next to the page, or pass its URL."
        ) from None
    return f"./{quote(relative.as_posix())}/", wheels[-1] if wheels else PYPI_NUMPY_WHEEL


@cache
def collect_sources(module: str) -> dict[str, str]:
    """Return the source of `module` and of its eager imports in this package, by path. Each __init__.py is empty."""
    trees: dict[str, ast.Module] = {}
    pending_names = [module, deferred_import.__name__]
    while pending_names:
        name = pending_names.pop()
        file = ROOT / f"{name.replace('.', '/')}.py"
        if name.startswith("kmeans_viz.") and name not in trees and file.is_file():
            trees[name] = ast.parse(file.read_text("utf-8"))
            pending_names += _iter_eager_imports(trees[name])
    sources: dict[str, str] = {}
    for name, tree in trees.items():
        _rewrite_lazy_imports(tree, trees)
        path = Path(*name.split(".")).with_suffix(".py")
        sources[path.as_posix()] = _strip_module(tree)
        sources |= {(package / "__init__.py").as_posix(): "" for package in path.parents[:-1]}
    return dict(sorted(sources.items()))


def _strip_module(tree: ast.Module) -> str:
    """Unparse `tree` without comments, docstrings and function annotations, which are a third of its size."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(tree)


def _iter_eager_imports(tree: ast.Module) -> Iterator[str]:
    """Yield the names of the modules that `tree` may import eagerly at the top level."""
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom) and not statement.is_lazy:
            for alias in statement.names:
                yield from _list_module_names(statement, alias)


def _rewrite_lazy_imports(tree: ast.Module, bundled_modules: Collection[str]) -> None:
    """Defer each lazy import of `bundled_modules` or `AVAILABLE_PACKAGES` in `tree`, and drop the others."""
    imports = _ImportRewriter(bundled_modules)
    imports.visit(tree)
    _NameRewriter(imports.code_by_name).visit(tree)


def _list_module_names(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> list[str]:
    """Return the dotted names of the modules that one `alias` of `statement` may import."""
    if isinstance(statement, ast.Import):
        return [alias.name]
    return [f"{statement.module}", f"{statement.module}.{alias.name}"]


class _ImportRewriter(ast.NodeTransformer):
    """Binds each lazily imported name to a `DeferredImport`."""

    def __init__(self, bundled_modules: Collection[str]) -> None:
        self._bundled_modules = bundled_modules
        self.code_by_name: dict[str, str] = {}

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt | list[ast.stmt]:
        if not node.is_lazy:
            return node
        assignments = []
        for alias in node.names:
            if any(map(self._is_available, _list_module_names(node, alias))):
                name = alias.asname or alias.name.partition(".")[0]
                prefix = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                # `import a.b` and `import a.c` bind the same name.
                code = f"{self.code_by_name.get(name, '')}{prefix}import {ast.unparse(alias)}\n"
                self.code_by_name[name] = code
                assignments.append(f"{name} = _DeferredImport(globals(), {name!r}, {code!r})")
        return ast.parse("\n".join([HELPER_IMPORT, *assignments])).body if assignments else ast.Pass()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt | list[ast.stmt]:
        return self.visit_Import(node)

    def _is_available(self, module: str) -> bool:
        return module in self._bundled_modules or module.partition(".")[0] in AVAILABLE_PACKAGES


class _NameRewriter(ast.NodeTransformer):
    """Wraps each read of `names` in a call of `resolve_import`."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._names and isinstance(node.ctx, ast.Load):
            return ast.Call(ast.Name("_resolve"), [node])
        return node

    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        return node if isinstance(node, ast.pattern) else super().visit(node)

    def visit_Match(self, node: ast.Match) -> list[ast.AST]:
        """A pattern cannot contain a call, so its names are resolved before the statement."""
        parts = [part for case in node.cases for part in ast.walk(case.pattern)]
        names = [part for part in parts if isinstance(part, ast.Name) and part.id in self._names]
        return [*(ast.Expr(self.visit_Name(name)) for name in names), self.generic_visit(node)]
