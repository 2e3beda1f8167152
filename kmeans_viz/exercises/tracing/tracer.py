"""Call a student's k-means and record its centroids and labels, the source that ran, and how it ended.

It uses `sys.monitoring`, where each tool has its own callbacks, so debuggers, profilers and coverage are unaffected.
"""

import dis
import inspect
import operator
import site
import sys
import sysconfig
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, Literal, NamedTuple

import numpy as np

from kmeans_viz.errors import InputError

MAX_TRACED_ITERATIONS = 1_000
TIMEOUT_SECONDS = 10  # since either variable last changed

type VariableKind = Literal["centroids", "labels"]

TOOL_IDS = (3, 4)  # the others are reserved for debuggers, coverage, profilers and optimizers
LIBRARY_PREFIXES = ("<frozen ", sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# POP_TOP ends a call whose result is unused, such as `labels.append(nearest)`.
MUTATING_OPERATIONS = frozenset({"STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "POP_TOP"})
COMPREHENSION_OPERATIONS = frozenset({"LIST_APPEND", "SET_ADD", "MAP_ADD", "YIELD_VALUE"})
# Random labels are a partition, from which the code then computes its initial centroids.
ALLOCATORS = {"centroids": {"zeros", "empty"}, "labels": {"zeros", "empty", "ones", "full", "randint", "integers"}}
MAX_LINE_EVENTS = 2_000  # then a line that cannot change a variable runs at full speed
EVENTS = sys.monitoring.events

_lock = threading.RLock()  # there are too few tool ids for each thread to have one


class SourceLine(NamedTuple):
    filename: str
    number: int
    text: str  # empty if the source is not available


@dataclass(eq=False)
class Change:
    """Consecutive writes to one variable, which form one step."""

    kind: VariableKind
    value: Any  # after the last write
    line: SourceLine | None = None  # of the last write
    executed_lines: dict[SourceLine, None] = field(default_factory=dict)  # since the previous change, in order
    is_placeholder: bool = False  # whether the last write only allocated memory, as `np.zeros(n)` does


class Failure(NamedTuple):
    """Why a function did not return."""

    reason: Literal["exception", "iteration_limit", "timeout"]
    line: SourceLine | None
    error: str = ""  # the exception's type and message


@dataclass(eq=False)
class Recording:
    """The changes of a call or a history, in order. Only a call has the other attributes.

    Attributes
    ----------
    source
        The lines of every function of the student's that ran.
    final_lines
        The lines that ran after the last change, in order.
    alias_line
        A line among those that reads the centroids under two names.
    has_exhausted_loop
        Whether a `for` loop around the iterations ran to its end.
    has_restarts
        Whether the call was ended when it began again from another initialization.
    has_postprocessing
        Whether `changes` omits writes after the loop, such as sorting or unscaling the centroids.
    data
        The function's data variable at the first assignment.
    other_tables
        Its other variables at that time that have as many rows, such as a scaled copy or some of the columns.
    """

    changes: list[Change]
    source: tuple[SourceLine, ...] = ()
    failure: Failure | None = None
    final_lines: tuple[SourceLine, ...] = ()
    alias_line: SourceLine | None = None
    has_exhausted_loop: bool = False
    has_restarts: bool = False
    has_postprocessing: bool = False
    data: Any = None
    other_tables: list[Any] = field(default_factory=list)


class _LimitReached(BaseException):
    """Raised inside the traced function. It is not an `Exception`, so that `except Exception` does not catch it."""


@dataclass(eq=False, slots=True)
class _Variable:
    kind: VariableKind
    path: list[str]  # a name, followed by attributes
    fingerprint: object = None  # of the latest value that was read
    writing_lines: set[_Line] = field(default_factory=set)  # the lines that have changed it
    is_global: bool = False


@dataclass(eq=False, slots=True)
class _Line:
    source: SourceLine
    variables: tuple[_Variable, ...] = ()  # those that the line may change
    loaded_names: frozenset[str] = frozenset()
    stored_names: frozenset[str] = frozenset()
    allocated_variables: tuple[_Variable, ...] = ()  # those for which its value is only a placeholder
    is_for_loop: bool = False
    augmented_name: str = ""  # the target of `name += value`, if that is the line's only write
    event_count: int = 0


class Tracer:
    """Records one call. `final_locals` then holds the last variables of each function, for error messages."""

    def __init__(
        self, function: Callable[..., Any], centroids_variable: str, labels_variable: str, row_counts: set[int]
    ) -> None:
        """`row_counts` are the lengths that a table of the points can have."""
        self._function, self._thread_id, self._row_counts = function, threading.get_ident(), row_counts
        self._module_globals = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", None)
        self._centroids = _Variable("centroids", centroids_variable.split("."))
        self._labels = _Variable("labels", labels_variable.split("."))
        # Keyed by id, because a code object is hashed by its content, which is slow. `_codes` keeps the ids valid.
        self._lines: dict[int, dict[int, _Line]] = {}
        self._codes: list[CodeType] = []
        self._source: dict[SourceLine, None] = {}
        self._running_lines: dict[FrameType, _Line] = {}
        self._recent_lines: dict[_Line, None] = {}  # since the latest write
        self._result = Recording([])
        self._compared_lines: set[_Line] = set()  # tested for an alias since the centroids changed
        self._iteration_count, self._has_looped = 0, False
        self._latest_centroids: Any = None  # a copy
        self._loop_changes: list[Change] = []  # before the first write that no iteration has made
        self._previous_values: dict[VariableKind, object] = {}
        self._last_frames: dict[int, FrameType] = {}
        self._data_variable: tuple[FrameType, str] | None = None

    @property
    def final_locals(self) -> dict[str, Any]:
        return {name: value for frame in reversed(self._last_frames.values()) for name, value in frame.f_locals.items()}

    def has_variable(self, name: str) -> bool:
        """Return whether a function that ran refers to the variable `name`, even if it failed before assigning it."""
        attribute = name.rpartition(".")[2]
        return any(
            attribute in (*code.co_varnames, *code.co_cellvars, *code.co_names, *code.co_consts) for code in self._codes
        )

    def record_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recording:
        """Call the function and return its recording. Raise `InputError` if it fails before its first line."""
        result, self._entry_frame, self._data = self._result, sys._getframe(), args[0]
        try:
            with self._monitor_events():
                if inspect.isgenerator(returned := self._function(*args, **kwargs)):
                    for _ in returned:
                        pass
        except _LimitReached:
            pass
        except (Exception, SystemExit) as error:
            result.failure = result.failure or self._describe_exception(error)
        self._close_change()
        if self._loop_changes:
            result.changes, result.has_postprocessing = self._loop_changes, True
        first_filename = self._codes[0].co_filename if self._codes else ""
        result.source = tuple(sorted(self._source, key=lambda line: (line.filename != first_filename, line)))
        result.final_lines = tuple(line.source for line in self._recent_lines)
        first_lines = next((change.executed_lines for change in result.changes if change.kind == "labels"), {})
        result.has_exhausted_loop = any(line.is_for_loop and line.source in first_lines for line in self._recent_lines)
        return result

    @contextmanager
    def _monitor_events(self) -> Iterator[None]:
        monitoring = sys.monitoring
        callbacks: dict[int, Callable[..., object]] = {
            EVENTS.PY_START: self._handle_start,
            EVENTS.LINE: self._handle_line,
            EVENTS.JUMP: self._handle_jump,
            EVENTS.PY_RETURN: self._handle_return,
        }
        with _lock:
            free_ids = [tool_id for tool_id in TOOL_IDS if monitoring.get_tool(tool_id) is None]
            if not free_ids:
                raise RuntimeError(f"other tools are using the sys.monitoring ids {TOOL_IDS}")
            self._tool_id, self._deadline = free_ids[0], time.monotonic() + TIMEOUT_SECONDS
            monitoring.use_tool_id(self._tool_id, "kmeans_viz")
            try:
                for event, callback in callbacks.items():
                    monitoring.register_callback(self._tool_id, event, callback)
                monitoring.set_events(self._tool_id, EVENTS.PY_START)
                yield
            finally:
                for code in self._codes:
                    monitoring.set_local_events(self._tool_id, code, 0)
                monitoring.free_tool_id(self._tool_id)

    # Callbacks. They run in every thread, and frame 1 is the code that caused the event.

    def _handle_start(self, code: CodeType, offset: int) -> None:
        if id(code) in self._lines or threading.get_ident() != self._thread_id:
            return
        module_globals = sys._getframe(1).f_globals
        is_library = code.co_filename.startswith(LIBRARY_PREFIXES) or module_globals.get("__name__", "").startswith(
            "kmeans_viz."
        )
        self._lines[id(code)] = {}
        if module_globals is self._module_globals or not (is_library or code.co_filename == "<string>"):
            self._lines[id(code)] = self._analyze_lines(code, module_globals)
            self._codes.append(code)
            sys.monitoring.set_local_events(self._tool_id, code, EVENTS.LINE | EVENTS.JUMP | EVENTS.PY_RETURN)

    def _handle_line(self, code: CodeType, number: int) -> object:
        if threading.get_ident() != self._thread_id:
            return None
        frame, lines = sys._getframe(1), self._lines[id(code)]
        finished = self._running_lines.get(frame) or self._enter_frame(frame)
        line = self._running_lines[frame] = lines[number]
        for variable in finished.variables:
            self._detect_write(variable, finished, frame)
        self._recent_lines[line] = None
        if line not in self._compared_lines:
            self._compared_lines.add(line)
            self._inspect_line(line, frame)
        line.event_count += 1
        is_needed = line.event_count < MAX_LINE_EVENTS or line.variables or finished.variables
        return None if is_needed else sys.monitoring.DISABLE

    def _handle_jump(self, code: CodeType, offset: int, destination: int) -> None:
        if time.monotonic() > self._deadline and threading.get_ident() == self._thread_id:
            line = self._running_lines.get(sys._getframe(1))
            self._stop_function(Failure("timeout", line.source if line else None))

    def _handle_return(self, code: CodeType, offset: int, value: object) -> None:
        frame = sys._getframe(1)
        if finished := self._running_lines.pop(frame, None):  # it has no frames of other threads
            for variable in finished.variables:
                self._detect_write(variable, finished, frame)

    # Recording

    def _enter_frame(self, frame: FrameType) -> _Line:
        """Register a new call, and return the line that stands for the binding of its arguments."""
        self._last_frames[id(frame.f_code)] = frame
        if self._data_variable is None:
            self._data_variable = next(
                ((frame, key) for key, item in frame.f_locals.items() if item is self._data), None
            )
        return self._lines[id(frame.f_code)][0]

    def _inspect_line(self, line: _Line, frame: FrameType) -> None:
        """Look for an alias of the centroids in a line that is about to run, and stop watching it if it is a sum."""
        if self._centroids.path[-1] in line.loaded_names and self._reads_alias(line, frame):
            self._result.alias_line = self._result.alias_line or line.source
        if isinstance(frame.f_locals.get(line.augmented_name), int | float | np.number):
            line.variables = ()

    def _read_value(self, variable: _Variable, frame: FrameType | None) -> Any:
        """Return the value in the outermost function that has one, or None. Helpers often reuse the name."""
        (name, *attributes), value, owner = variable.path, None, None
        while frame is not None and frame is not self._entry_frame:
            # In a recursion, the innermost call is current.
            if (code := frame.f_code) is not owner and self._lines.get(id(code)):
                candidate = frame.f_locals.get(name, frame.f_globals.get(name) if variable.is_global else None)
                for attribute in attributes:
                    candidate = getattr(candidate, attribute, None)
                if candidate is not None:
                    value, owner = candidate, code
            frame = frame.f_back
        return value

    def _analyze_lines(self, code: CodeType, module_globals: dict[str, Any]) -> dict[int, _Line]:
        """Return the lines of `code` by number, and at 0 the binding of its arguments. Add them to the source."""
        instructions = defaultdict(list)
        for instruction in dis.get_instructions(code):
            instructions[instruction.line_number or code.co_firstlineno].append(instruction)
        lines, first, texts = {}, code.co_firstlineno, _read_source(code, module_globals)
        for number in range(min(first, *instructions), max(end or first for _, end, _, _ in code.co_positions()) + 1):
            text = texts.get(number, "").rstrip()
            lines[number] = self._analyze_line(SourceLine(code.co_filename, number, text), instructions[number])
            self._source[lines[number].source] = None
        parameters = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        variables = (self._centroids,) if self._centroids.path[0] in parameters else ()
        return lines | {0: _Line(lines[first].source, variables, stored_names=parameters)}

    def _analyze_line(self, source: SourceLine, instructions: list[dis.Instruction]) -> _Line:
        names = defaultdict(set)  # by "LOAD" or "STORE"
        for instruction in instructions:
            # A fused instruction, such as STORE_FAST_LOAD_FAST, has one name for each operation.
            operations = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
            arguments = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
            for operation, name in zip(operations, arguments, strict=False):
                names[operation].add(name if isinstance(name, str) else "")
        opnames = {instruction.opname for instruction in instructions}
        has_mutation = not opnames.isdisjoint(MUTATING_OPERATIONS)
        is_augmented = any(each.opname == "BINARY_OP" and each.argrepr.endswith("=") for each in instructions)
        variables = []
        for variable in (self._labels, self._centroids):  # the order of a line that assigns both
            variable.is_global |= any(
                "GLOBAL" in each.opname and each.argval == variable.path[0] for each in instructions
            )
            if has_mutation or is_augmented or not names["STORE"].isdisjoint(variable.path):
                variables.append(variable)
        target = next(iter(names["STORE"])) if is_augmented and not has_mutation and len(names["STORE"]) == 1 else ""
        return _Line(
            source,
            tuple(variables),
            frozenset(names["LOAD"]),
            frozenset(names["STORE"]),
            tuple(variable for variable in variables if _is_allocation(instructions, variable, names["STORE"])),
            "FOR_ITER" in opnames and opnames.isdisjoint(COMPREHENSION_OPERATIONS),
            target,
        )

    def _detect_write(self, variable: _Variable, line: _Line, frame: FrameType) -> None:
        """Record a write if `line` has changed `variable`, now or earlier: the last iteration writes equal values."""
        changes, value = self._result.changes, self._read_value(variable, frame)
        if value is None or not self._deadline:
            return
        previous, variable.fingerprint = variable.fingerprint, _compute_fingerprint(value, variable.kind)
        if line not in variable.writing_lines:
            if variable.fingerprint == previous:
                return
            # A first value that the line does not name existed before the call.
            if previous is not None or variable.path[-1] in line.loaded_names | line.stored_names:
                variable.writing_lines.add(line)
        if variable is self._centroids and self._is_restart(line):
            self._result.has_restarts = True
            self._stop_function(None)
        if variable is self._centroids:
            self._track_loop_end(line, value)
        if not changes or changes[-1].kind != variable.kind:
            self._open_change(variable, line)
        change = changes[-1]
        change.value, change.line, change.is_placeholder = value, line.source, variable in line.allocated_variables
        change.executed_lines.update(dict.fromkeys(recent.source for recent in self._recent_lines))
        self._recent_lines.clear()
        if variable is self._centroids:
            self._result.alias_line = None
            self._compared_lines.clear()

    def _track_loop_end(self, line: _Line, centroids: Any) -> None:
        """Keep the changes so far if `line`, which wrote `centroids`, is new. Discard them if the loop goes on."""
        changes = self._result.changes
        if any(line.source in change.executed_lines for change in changes[:-1]):
            self._has_looped, self._loop_changes = True, []
        elif self._has_looped and not self._loop_changes:
            value = self._latest_centroids if changes[-1].kind == "centroids" else _copy_value(changes[-1].value)
            self._loop_changes = [*changes[:-1], replace(changes[-1], value=value)]
        self._latest_centroids = _copy_value(centroids)

    def _is_restart(self, line: _Line) -> bool:
        """Return whether `line`, which writes the centroids, belongs to the initialization and not to an update."""
        changes = [change for change in self._result.changes[:6] if change.kind == "centroids"]
        return len(changes) > 2 and [line.source in change.executed_lines for change in changes] == [True, False, False]

    def _open_change(self, variable: _Variable, line: _Line) -> None:
        result = self._result
        self._close_change()
        self._iteration_count += variable is self._centroids
        if self._iteration_count > MAX_TRACED_ITERATIONS + 1:  # the first value is the initialization
            self._stop_function(Failure("iteration_limit", line.source))
        if variable is self._labels and self._is_first_assignment() and self._data_variable:
            self._copy_tables(*self._data_variable)
        result.changes.append(Change(variable.kind, None))

    def _is_first_assignment(self) -> bool:
        return sum(change.kind == "centroids" and not change.is_placeholder for change in self._result.changes[:8]) == 1

    def _copy_tables(self, data_frame: FrameType, data_name: str) -> None:
        """Copy the data variable, and every other variable of a running function that could hold the points."""
        data = data_frame.f_locals.get(data_name)
        tables = {
            id(value): value
            for frame in self._running_lines
            for value in flatten_attributes(frame.f_locals).values()
            if isinstance(value, list) or (hasattr(type(value), "__array__") and np.ndim(value) in (1, 2))
            if value is not data and len(value) in self._row_counts
        }
        self._result.data, self._result.other_tables = _copy_value(data), list(map(_copy_value, tables.values()))

    def _close_change(self) -> None:
        """Copy the value of the latest change, which is a reference until the other variable changes."""
        if not self._result.changes:
            return
        change = self._result.changes[-1]
        change.value = _copy_value(change.value)
        fingerprint = _compute_fingerprint(change.value, change.kind)
        if fingerprint != self._previous_values.get(change.kind) and self._deadline:
            self._previous_values[change.kind] = fingerprint
            self._deadline = time.monotonic() + TIMEOUT_SECONDS

    def _stop_function(self, failure: Failure | None) -> None:
        if not self._result.has_restarts:
            self._result.failure = self._result.failure or failure
        self._deadline = 0  # if a bare `except` catches the exception, the next jump raises it again
        raise _LimitReached

    def _reads_alias(self, line: _Line, frame: FrameType) -> bool:
        """Return whether `line` reads another variable that shares its memory with the centroids."""
        centroids, variables = self._read_value(self._centroids, frame), flatten_attributes(frame.f_locals)
        names = [name for name in variables if line.loaded_names.issuperset(name.split("."))]
        return sum(_is_alias(variables[name], centroids) for name in names) > 1

    def _describe_exception(self, error: BaseException) -> Failure:
        """Return the failure at the innermost line of the student's."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, number in frames if (line := self._lines.get(id(frame.f_code), {}).get(number))]
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
        if not lines:
            raise InputError(f"function could not be called with data and these arguments. {text}") from error
        return Failure("exception", lines[-1].source, text)


def flatten_attributes(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Return `variables`, and their instance attributes and frame columns under names such as "self.centers"."""
    flattened = dict(variables)
    for name, value in variables.items():
        if hasattr(type(value), "columns") and hasattr(value, "items"):
            flattened |= {f"{name}.{column}": series for column, series in value.items()}
        elif not (callable(value) or inspect.ismodule(value)):
            flattened |= {f"{name}.{key}": item for key, item in getattr(value, "__dict__", {}).items()}
    return flattened


def _read_source(code: CodeType, module_globals: dict[str, Any]) -> dict[int, str]:
    """Return the lines of the file, cell or prompt that defined `code`, by number. A string for `exec` has none."""
    # `inspect` finds the input of the interactive prompt only for a function.
    function = FunctionType(code, module_globals, closure=tuple(CellType() for _ in code.co_freevars))
    try:
        return dict(enumerate(inspect.findsource(function)[0], 1))
    except OSError:
        return {}


def _is_allocation(instructions: list[dis.Instruction], variable: _Variable, stored_names: set[str]) -> bool:
    """Return whether a line's value begins with one of `ALLOCATORS` or, for labels, is a list such as `[0] * n`."""
    loads = [each for each in instructions if each.opname.startswith(("LOAD", "BUILD_LIST"))]
    dotted_name = [*loads[:1], *takewhile(lambda each: each.opname == "LOAD_ATTR", loads[1:])]
    is_call = any(str(each.argval).removesuffix("_like") in ALLOCATORS[variable.kind] for each in dotted_name[-1:])
    if variable.kind == "centroids":  # zeros in one row are the centroid of an empty cluster
        return is_call and variable.path[-1] in stored_names
    is_list = [(each.opname, each.arg) for each in loads[1:2]] == [("BUILD_LIST", 1)]
    return is_call or (is_list and any(each.argrepr == "*" for each in instructions))


def _is_alias(value: Any, centroids: Any) -> bool:
    if isinstance(value, np.ndarray) and isinstance(centroids, np.ndarray):
        return value.shape == centroids.shape and np.shares_memory(value, centroids)
    if isinstance(value, list) and isinstance(centroids, list) and len(value) == len(centroids):
        return all(row is other for row, other in zip(value, centroids, strict=True))  # includes a shallow copy
    return value is centroids is not None


def _compute_fingerprint(value: Any, kind: VariableKind) -> object:
    """Return an object that compares equal for equal values. Of groups of points, it holds only the sizes."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple) and kind == "centroids":
        return [list(row) if isinstance(row, list | tuple) else _compute_fingerprint(row, kind) for row in value]
    if isinstance(value, list | tuple):
        is_grouped = value and hasattr(value[0], "__len__")
        return list(map(operator.length_hint, value)) if is_grouped else list(value)
    return np.asarray(value).tobytes() if hasattr(value, "__array__") else repr(value)


def _copy_value(value: Any) -> Any:
    """Copy nested containers and arrays. It is many times faster than `copy.deepcopy` for lists of numbers."""
    if isinstance(value, dict):
        return {key: _copy_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_copy_value, value)) if value and hasattr(value[0], "__len__") else list(value)
    return value.copy() if hasattr(value, "copy") else value
