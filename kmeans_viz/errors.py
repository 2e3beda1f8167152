"""`InputError`, and validators for scalar arguments."""

import inspect
import math
import warnings
from collections.abc import Collection
from contextlib import suppress
from numbers import Integral, Real

import numpy as np


class InputError(ValueError):
    """An argument or input file is invalid. The message names the cause."""


def warn_caller(message: str) -> None:
    """Issue a warning that is attributed to the first stack frame outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("kmeans_viz."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def validate_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an int, or raise `InputError` if it is not an integer within the inclusive bounds."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= minimum and (maximum is None or number <= maximum):
            return number
    bounds = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")


def validate_float(name: str, value: object, minimum: float, maximum: float = math.inf) -> float:
    """Return `value` as a float, or raise `InputError` if it is not finite and within the inclusive bounds."""
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):  # an int too large for a float
            number = float(value)
            if math.isfinite(number) and minimum <= number <= maximum:
                return number
    bounds = f"of at least {minimum:g}" if maximum == math.inf else f"from {minimum:g} to {maximum:g}"
    raise InputError(f"{name} must be a number {bounds}, not {value!r}.")


def validate_boolean(name: str, value: object) -> bool:
    """Return `value` as a bool, or raise `InputError` if it is not a bool, 0 or 1."""
    if isinstance(value, Integral | np.bool_) and value in (0, 1):
        return bool(value)
    raise InputError(f"{name} must be True or False, not {value!r}.")


def validate_choice(name: str, value: object, allowed: Collection[str]) -> str:
    """Return `value`, or raise `InputError` if it is not in `allowed`."""
    if isinstance(value, str) and value in allowed:
        return value
    raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
