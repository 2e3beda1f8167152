"""Validation of output paths, atomic file replacement, and the choice of a writer by suffix."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import Animation, StepSelection, resolve_step_indices
from kmeans_viz.options import TRANSPARENT
from kmeans_viz.progress import track_progress
lazy from kmeans_viz.data.dataset import encode_csv
lazy from kmeans_viz.export.images import iter_pngs, write_gif, write_webp
lazy from kmeans_viz.export.pdf import iter_pdfs, write_pdf
lazy from kmeans_viz.export.player import write_player
lazy from kmeans_viz.export.slides import create_presentation, write_slides
lazy from kmeans_viz.export.subtitles import write_srt, write_transcript, write_vtt
lazy from kmeans_viz.export.svg import iter_svgs
lazy from kmeans_viz.export.video import find_ffmpeg, write_video
lazy from kmeans_viz.model.context import RunContext
lazy from kmeans_viz.model.results import build_labeled_frame

PathLike = str | os.PathLike[str]
type Writer = Callable[[Animation, Sequence[int], Path], None]  # writes the steps to one file
type StepEncoder = Callable[[Animation, Sequence[int]], Iterable[bytes]]  # yields one file's content per step

STEP_PLACEHOLDER = "{step}"
# The lambdas defer the lazy imports, so that each format loads only its own libraries.
WRITERS: dict[str, Callable[[], Writer]] = {
    ".html": lambda: write_player,
    ".gif": lambda: write_gif,
    ".mp4": lambda: write_video,
    ".webp": lambda: write_webp,
    ".pdf": lambda: write_pdf,
    ".pptx": lambda: write_slides,
    ".vtt": lambda: write_vtt,
    ".srt": lambda: write_srt,
    ".txt": lambda: write_transcript,
}
STEP_ENCODERS: dict[str, Callable[[], StepEncoder]] = {
    ".png": lambda: iter_pngs,
    ".svg": lambda: iter_svgs,
    ".pdf": lambda: iter_pdfs,
}
ANIMATION_SUFFIXES = list(WRITERS | STEP_ENCODERS)
OPAQUE_SUFFIXES = (".gif", ".mp4")  # a GIF's 1-bit transparency cannot hold antialiased text


def save_animation(animation: Animation, path: PathLike, steps: StepSelection = None) -> Path:
    """Save steps of `animation` in the format that the suffix of `path` names.

    Parameters
    ----------
    animation : Animation
        The steps and their scene.
    path : str or os.PathLike
        If its name contains `STEP_PLACEHOLDER`, one file is written per step.
    steps : int, slice or iterable of int, optional
        The default is every step, or the last if the file can hold only one.

    Returns
    -------
    Path
        `path` with `~` expanded. The placeholder is not replaced.
    """
    target = _validate_format(path, ANIMATION_SUFFIXES, *animation.sources)
    suffix, is_numbered = target.suffix.lower(), STEP_PLACEHOLDER in target.name
    indices = resolve_step_indices(steps, len(animation.steps))
    if suffix in OPAQUE_SUFFIXES and animation.options.background == TRANSPARENT:
        raise InputError(
            f"Cannot save {str(target)!r} with background={TRANSPARENT!r}: {suffix} has no alpha channel. "
            "Set background to the colour of your page, or save .webp, .html, .png, .svg, .pdf or .pptx."
        )
    if suffix in WRITERS and not is_numbered:
        with replace_atomically(target) as temporary_path:
            WRITERS[suffix]()(animation, indices, temporary_path)
        return target

    if not is_numbered and steps is None:
        indices = indices[-1:]
    if not is_numbered and len(indices) > 1:
        raise InputError(
            f"A {suffix} file holds one step, not {len(indices)}. For one file per step, "
            f"put {STEP_PLACEHOLDER} in the name, as in '{target.stem}-{STEP_PLACEHOLDER}{suffix}'."
        )
    paths = [
        validate_output_path(step_path, STEP_ENCODERS, *animation.sources)
        for step_path in list_output_paths(target, len(animation.steps), indices)
    ]
    write_files(paths, track_progress(STEP_ENCODERS[suffix]()(animation, indices), "Drawing", "files", len(paths)))
    return target


def save_labeled_rows(context: RunContext, target: Path) -> Path:
    """Write the input rows and their cluster labels as CSV to `target`, an already validated path."""
    write_files([target], [encode_csv(build_labeled_frame(context), context.dataset.csv_dialect)])
    return target


def list_output_paths(path: PathLike, step_count: int, steps: StepSelection = None) -> list[Path]:
    """Return the files that saving to `path` creates. Step indices are zero-padded, so that the names sort."""
    target, digit_count = Path(path).expanduser(), len(str(step_count - 1))
    if STEP_PLACEHOLDER not in target.name:
        return [target]
    return [
        target.with_name(target.name.replace(STEP_PLACEHOLDER, f"{index:0{digit_count}}"))
        for index in resolve_step_indices(steps, step_count)
    ]


def validate_run_output_path(path: PathLike, *sources: Path | None) -> Path:
    """Return `path` as a `Path`, or raise `InputError` if `Run.save` cannot write to it."""
    return _validate_format(path, [*ANIMATION_SUFFIXES, ".csv"], *sources)


def validate_output_path(path: PathLike, suffixes: Collection[str], *sources: Path | None) -> Path:
    """Return `path` as a `Path` with `~` expanded. Call it before any slow computation.

    Raises
    ------
    InputError
        If `path` is not writable, its suffix is not in `suffixes`, or it is one of the input files `sources`.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name such as 'kmeans.gif', not {path!r}.")
    target = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    prefix = f"Cannot save {str(target)!r}"
    if target.suffix.lower() not in suffixes:
        reason = f"the suffix {target.suffix!r} is unknown" if target.suffix else "it has no suffix"
        raise InputError(f"{prefix}: {reason}. Use one of {', '.join(suffixes)}.")
    try:
        with suppress(FileNotFoundError):
            target.stat()
    except (OSError, ValueError) as error:  # such as a symlink loop, or a name that is too long
        raise InputError(f"{prefix}: {getattr(error, 'strerror', error)}.") from None
    directory = target.resolve().parent
    if not directory.is_dir():
        raise InputError(f"{prefix}: the directory {str(target.parent)!r} does not exist.")
    if target.is_dir():
        raise InputError(f"{prefix}: it is a directory.")
    if not os.access(directory, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"{prefix}: no permission to write there.")
    if target.exists() and any(source and source.exists() and target.samefile(source) for source in sources):
        raise InputError(f"{prefix}: it is the input file. Choose another name.")
    return target


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block raises no exception."""
    target = path.resolve()  # replace a symlink's target, not the symlink
    # Not tempfile, whose files have mode 0600.
    temporary_path = target.with_name(f".kmeans-viz-{os.urandom(8).hex()}{path.suffix.lower()}")
    try:
        temporary_path.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_files(paths: Sequence[Path], contents: Iterable[bytes]) -> None:
    """Write each item of `contents` to its path. No existing file is replaced until all have been written."""
    with ExitStack() as stack:
        for path, content in zip(paths, contents, strict=True):
            stack.enter_context(replace_atomically(path)).write_bytes(content)


def _validate_format(path: PathLike, suffixes: list[str], *sources: Path | None) -> Path:
    """Validate `path`, its use of `STEP_PLACEHOLDER`, and that its format's optional dependency is installed."""
    target = validate_output_path(path, suffixes, *sources)
    suffix = target.suffix.lower()
    if STEP_PLACEHOLDER in target.name and suffix not in STEP_ENCODERS:
        raise InputError(
            f"Cannot save {str(target)!r}: {STEP_PLACEHOLDER} creates one file per step, "
            f"which works with {', '.join(STEP_ENCODERS)}, not {suffix}."
        )
    if suffix == ".mp4":
        find_ffmpeg()
    elif suffix == ".pptx":
        create_presentation()
    return target
