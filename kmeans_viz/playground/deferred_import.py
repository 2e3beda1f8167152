"""What a `lazy` import becomes in the saved page, whose Python 3.14 has no such statement."""

from typing import Any, NamedTuple


class DeferredImport(NamedTuple):
    """The value of the global `name` in `namespace` until the import statements in `code` have run."""

    namespace: dict[str, Any]
    name: str
    code: str


def resolve_import(value: object) -> object:
    """Run a `DeferredImport` and return what it imports. Return any other `value`, such as a local, unchanged."""
    if not isinstance(value, DeferredImport):
        return value
    exec(value.code, value.namespace)
    return value.namespace[value.name]
