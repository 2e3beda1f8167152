"""The `kmeans-viz` command."""

import argparse
import inspect
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

lazy import pandas as pd

import kmeans_viz as kv
from kmeans_viz.algorithms.agglomerative import LINKAGES
from kmeans_viz.algorithms.initialization import INIT_METHODS
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.clustering import ALGORITHMS
from kmeans_viz.data.generated import GENERATORS
from kmeans_viz.data.loading import load_dataset
from kmeans_viz.options import OPTION_SPECS
lazy from kmeans_viz.export.formats import STEP_PLACEHOLDER, list_output_paths, validate_run_output_path

DEFAULT_FILE_K = 3
ALGORITHM_NAMES = (*ALGORITHMS, "agglomerative", "bisecting_kmeans", "dbscan")  # each is a function of the package
METRIC_NAMES = (*METRICS, "precomputed")
PRECOMPUTED_ALGORITHMS = ("agglomerative", "dbscan", "kmedoids")
CLUSTERING_ARGUMENTS = (
    "init",
    "random_state",
    "n_init",
    "max_iter",
    "tol",
    "max_switches",
    "encoding",
    "columns",
    "exclude_columns",
    "standardize",
    "metric",
    "empty",
    "m",
    "covariance",
    "batch_size",
    "linkage",
    "height",
    "eps",
    "min_samples",
)
EXAMPLES = """examples:
  kmeans-viz
  kmeans-viz customers.csv -k 5 --columns income "spending score" -o mall.gif -o labelled.csv
  kmeans-viz customers.csv -k 1..10 -o elbow.png
  kmeans-viz customers.csv -k 6 --standardize --view age income "spending score" -o cube.gif
  kmeans-viz --dataset rings -k 2 --init k-means++ -o rings.html
  kmeans-viz --algorithm gaussian-mixture --covariance spherical -o mixture.gif
  kmeans-viz --dataset moons --algorithm dbscan --eps 0.7 -o dbscan.gif
  kmeans-viz distances.csv --algorithm agglomerative --metric precomputed --linkage single -k 2
  kmeans-viz photo.jpg -k 8
  kmeans-viz exercise.csv --start-rows A1 B1 C1 --theme print -o "step-{step}.png"
  kmeans-viz --style course.toml --duration 12 -o loop.gif
  kmeans-viz --playground -o page.html
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise kv.InputError(message)


def _parse_range(text: str) -> int | range:
    if match := re.fullmatch(r"(\d+)\.\.(\d+)", text):
        return range(int(match[1]), int(match[2]) + 1)
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number or a range such as 2..8, not {text!r}")


def _parse_size(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d+)[xX×,](\d+)", text):
        return int(match[1]), int(match[2])
    raise argparse.ArgumentTypeError(f"must be pixels such as 960x540, not {text!r}")


def _parse_coordinates(text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("()").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be coordinates such as 2,10, not {text!r}") from None


def _parse_row(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _parse_covariance(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


PARSERS_BY_METAVAR: dict[str, Callable[[str], Any]] = {
    "WxH": _parse_size,
    "LOW,HIGH": _parse_coordinates,
    "ROW": _parse_row,
    "N": int,
    "FACTOR": float,
    "SECONDS": float,
}


def _build_parser() -> Parser:
    # Omitted arguments are not passed on, so that defaults are defined only by the functions that take them.
    parser = Parser(
        prog="kmeans-viz",
        description="Show k-means one step at a time. With no arguments, writes kmeans.gif from four blobs.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--version", action="version", version=f"kmeans-viz {kv.__version__}")

    add_data = parser.add_argument_group("data").add_argument
    add_data(
        "file",
        nargs="?",
        default=None,
        help="a photograph, or a table: text, workbook, Parquet, ARFF, JSON, .mat, .npy",
    )
    add_data(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="the columns to cluster (default: the numeric ones but ids)",
    )
    add_data("--exclude-columns", nargs="+", metavar="NAME", help="cluster the default columns except these")
    add_data("--classes", metavar="NAME", help="score against this column of known classes; a .png or .svg shows it")
    add_data("--encoding", metavar="NAME", help="the file's code page, such as cp1252 (default: detected)")
    add_data("--dataset", choices=GENERATORS, metavar="NAME", help=f"in place of a file: {', '.join(GENERATORS)}")
    add_data("-n", type=int, help="how many points to generate (default: 300)")
    add_data("--standardize", action="store_true", help="measure distances in z-scores")

    group = parser.add_argument_group("clustering")
    add_algorithm = group.add_argument
    add_algorithm(
        "--algorithm",
        type=lambda name: name.replace("-", "_"),
        choices=ALGORITHM_NAMES,
        metavar="NAME",
        help=f"{', '.join(ALGORITHM_NAMES)} (default: kmeans)",
    )
    add_algorithm(
        "-k", type=_parse_range, help=f"how many clusters (default for a file: {DEFAULT_FILE_K}), or 1..10 to choose"
    )
    add_start = group.add_mutually_exclusive_group().add_argument
    add_start("--init", choices=INIT_METHODS, metavar="NAME", help=f"how to start: {', '.join(INIT_METHODS)}")
    add_start(
        "--start-rows",
        nargs="+",
        type=_parse_row,
        metavar="ROW",
        help="start on these points, by name or position from 0",
    )
    add_start(
        "--start-at", nargs="+", type=_parse_coordinates, metavar="X,Y", dest="init", help="start here, as in 2,10 -1,4"
    )
    add_algorithm("--random-state", "--seed", type=int, metavar="N", help="another number gives another start")
    add_algorithm("--n-init", type=int, metavar="N", help="try this many starts and show the best")
    add_algorithm("--max-iter", type=int, metavar="N", help="stop after this many iterations (default: 300)")
    add_algorithm("--tol", type=float, help="stop once the centroids barely move, as in scikit-learn")
    add_algorithm("--max-switches", type=int, metavar="N", help="stop once at most this many points switch")
    add_algorithm(
        "--metric", choices=METRIC_NAMES, metavar="NAME", help=f"{', '.join(METRIC_NAMES)} (the file holds distances)"
    )
    add_algorithm("--empty", choices=("stay", "farthest"), help="where an empty cluster's centroid goes")
    add_algorithm("--m", type=float, help="how soft the memberships of fuzzy_cmeans are (default: 2)")
    add_algorithm(
        "--covariance", type=_parse_covariance, metavar="KIND", help="a mixture's: full, diagonal or spherical"
    )
    add_algorithm("--batch-size", type=int, metavar="N", help="how many points minibatch_kmeans looks at each time")
    add_algorithm(
        "--linkage", choices=LINKAGES, metavar="NAME", help=f"agglomerative's: {', '.join(LINKAGES)} (default: ward)"
    )
    add_algorithm("--height", type=float, help="cut agglomerative's tree at this height, in place of -k")
    add_algorithm("--eps", type=float, metavar="DISTANCE", help="the radius of a neighbourhood, which dbscan requires")
    add_algorithm("--min-samples", type=int, metavar="N", help="how many neighbours make a core point (default: 5)")

    add_output = parser.add_argument_group("output").add_argument
    formats = ".gif .html .mp4 .webp .pdf .pptx .png .svg .vtt .srt .txt, or .csv for the labelled rows"
    add_output("-o", "--output", action="append", metavar="FILE", help=f"{formats}; may repeat (default: kmeans.gif)")
    add_output("--steps", type=_parse_range, metavar="A..B", help="one step (-1 is the last) or a range, from 0")
    add_output("--playground", action="store_true", help="write a page on which to drag centroids and draw points")
    add_output("--runtime", metavar="DIRECTORY", help="where that page finds Python, for rooms with no internet")

    add_display = parser.add_argument_group("display").add_argument
    add_display("--style", metavar="FILE", help="a TOML file of display options; those given here take precedence")
    for name, spec in OPTION_SPECS.items():
        if spec.metavar:
            metavar, *is_list = spec.metavar.split()
            parse, nargs = PARSERS_BY_METAVAR.get(metavar, str), "+" if is_list else None
            add_display(f"--{name.replace('_', '-')}", type=parse, nargs=nargs, metavar=metavar, help=spec.help)
    return parser


def _resolve_data(arguments: dict[str, Any]) -> tuple[Any, int]:
    """Return the file or generated data that `arguments` name, and its default k."""
    for name in ("columns", "exclude_columns", "start_rows", "cluster_names", "hide", "show", "colors", "view"):
        # An option that takes a list also consumes a file name that follows it.
        if arguments["file"] is None and len(arguments.get(name, ())) > 1 and os.path.isfile(str(arguments[name][-1])):  # noqa: PTH113
            arguments["file"] = str(arguments[name].pop())
    if arguments["file"] is None:
        generated = GENERATORS[arguments.get("dataset", "blobs")]
        return generated.generate(**_select_arguments(arguments, ["n"])), generated.k
    if "dataset" in arguments or "n" in arguments:
        raise kv.InputError("--dataset and -n generate data, so they cannot go with a file.")
    return Path(arguments["file"]), DEFAULT_FILE_K


def _load_embedding(file: Path) -> Any:
    """Read coordinates for `--view`. Incomplete rows become NaN, so that rows stay aligned with the data."""
    table = load_dataset(file)
    names = table.columns if table.has_column_names else None
    return pd.DataFrame(table.points, table.rows, names).reindex(range(table.input_row_count))


def _select_arguments(arguments: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: arguments[name] for name in names if name in arguments}


def _select_supported_arguments(
    function: Callable[..., Any], arguments: dict[str, Any], names: Sequence[str], label: str
) -> dict[str, Any]:
    """Return the given `arguments` among `names`. Raise `InputError` for one that `function` does not accept."""
    selected = _select_arguments(arguments, names)
    for name in selected:
        if name not in inspect.signature(function).parameters:
            raise kv.InputError(f"--{name.replace('_', '-')} cannot go with {label}.")
    return selected


def _run_command(arguments: dict[str, Any]) -> None:
    data, default_k = _resolve_data(arguments)
    options = _select_arguments(arguments, list(OPTION_SPECS))
    source = data if isinstance(data, Path) else None
    default_output = "playground.html" if "playground" in arguments else "kmeans.gif"
    sources = [source, *(Path(arguments[name]) for name in ("style", "language") if name in arguments)]
    outputs = [validate_run_output_path(path, *sources) for path in arguments.get("output", [default_output])]
    if len(options.get("view", ())) == 1 and os.path.isfile(view_path := options["view"][0]):  # noqa: PTH113
        outputs = [validate_run_output_path(path, Path(view_path)) for path in outputs]
        options["view"] = _load_embedding(Path(view_path))
    if "start_rows" in arguments:
        arguments["init"] = kv.Rows(*arguments["start_rows"])
    needs_k = isinstance(arguments.get("init", ""), str) and "height" not in arguments
    if source and "playground" in arguments:  # it has the same default, and a board stores its own k
        needs_k = False
    k = arguments.get("k", default_k if needs_k else None)
    if "runtime" in arguments and "playground" not in arguments:
        raise kv.InputError("--runtime is where a playground's page finds Python, so it needs --playground.")
    # Setting a style applies the options to the printed report too.
    with kv.style(arguments.get("style"), **options):
        write = _write_playground if "playground" in arguments else _write_result
        write(data, k, arguments, outputs, options)


def _write_result(data: Any, k: Any, arguments: dict[str, Any], outputs: list[Path], options: dict[str, Any]) -> None:
    if isinstance(k, range) and any(output.suffix.lower() == ".csv" for output in outputs):
        raise kv.InputError("A .csv holds the labels for one k, so it cannot go with a range of k.")
    if isinstance(k, range) and "classes" in arguments:
        raise kv.InputError("--classes scores one clustering, so it cannot go with a range of k.")
    result, steps = _cluster_data(data, k, arguments), arguments.get("steps")
    scores = result.compare_classes(arguments["classes"]) if "classes" in arguments else None
    print(_escape_for_terminal(repr(result) if scores is None else f"{result!r}\n{scores!r}"))
    for output in outputs:
        is_still = output.suffix.lower() in (".png", ".svg") and steps is None and STEP_PLACEHOLDER not in output.name
        (scores if scores and is_still else result).save(output, steps=steps, **options)
        _report_files(list_output_paths(output, len(result.steps), steps))


def _cluster_data(data: Any, k: Any, arguments: dict[str, Any]) -> Any:
    """Return a `Run`, or a `Choice` for a range of k."""
    name = arguments.get("algorithm", "kmeans")
    cluster = getattr(kv, name)
    settings = _select_supported_arguments(cluster, arguments, CLUSTERING_ARGUMENTS, f"--algorithm {name}")
    is_precomputed = settings.get("metric") == "precomputed"
    if is_precomputed and name not in PRECOMPUTED_ALGORITHMS:
        raise kv.InputError(f"--metric precomputed requires one of --algorithm {', '.join(PRECOMPUTED_ALGORITHMS)}.")
    if "classes" in arguments and "columns" not in arguments and not is_precomputed:
        # Numeric classes would otherwise be clustered, which inflates the scores.
        settings["exclude_columns"] = [*dict.fromkeys([*settings.get("exclude_columns", ()), arguments["classes"]])]
    if "eps" not in inspect.signature(cluster).parameters:
        return (
            kv.choose_k(data, k, algorithm=name, **settings) if isinstance(k, range) else cluster(data, k, **settings)
        )
    if "k" in arguments or "eps" not in arguments:
        raise kv.InputError(f"--algorithm {name} finds the number of clusters itself, so it takes --eps and no -k.")
    return cluster(data, **settings)


def _write_playground(
    data: Any, k: Any, arguments: dict[str, Any], outputs: list[Path], options: dict[str, Any]
) -> None:
    settings = _select_supported_arguments(
        kv.playground, arguments, (*CLUSTERING_ARGUMENTS, "algorithm", "steps", "classes"), "--playground"
    )
    playground = kv.playground(data, k, **settings, **options)
    for output in outputs:
        _report_files([playground.save(output, runtime=arguments.get("runtime"))])


def _report_files(files: Sequence[Path]) -> None:
    size = sum(file.stat().st_size for file in files)
    written = files[0] if len(files) == 1 else f"{len(files):,} files, {files[0]} to {files[-1]}"
    print(
        _escape_for_terminal(f"Wrote {written} ({f'{size / 1e6:.1f} MB' if size >= 1e6 else f'{size / 1e3:.3g} kB'})")
    )


def _escape_for_terminal(text: str) -> str:
    """Escape control characters, and characters that the encoding of stdout lacks."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _run_command(vars(_build_parser().parse_args(argv)))
    except (kv.InputError, OSError) as error:
        print(_escape_for_terminal(f"kmeans-viz: {' '.join(str(error).splitlines())}"), file=sys.stderr)
        return 2 if isinstance(error, kv.InputError) else 1
    except KeyboardInterrupt:
        print("kmeans-viz: interrupted", file=sys.stderr)
        return 130
    return 0
