"""Formats that are read by a library, and text in a code page."""

import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy.io import savemat
from support.data import format_report, load_dataset

import kmeans_viz as kv
from kmeans_viz import InputError

POINTS = [[20, 5.1], [22, 6], [50, 9], [52, 8]]
FRAME = pd.DataFrame(POINTS, columns=["age", "pay"])
RECORDS = FRAME.to_dict("records")
ARFF = "@relation r\n@attribute age numeric\n@attribute pay numeric\n@attribute class {1,2}\n@data\n"
ARFF_ROWS = "20,5.1,1\n22,6,1\n50,9,2\n52,8,2\n"


@pytest.fixture
def write_file(tmp_path):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.arff", ARFF + ARFF_ROWS),
        ("a.txt", "% Pay in 2024, by age\n\n" * 40 + ARFF + "% 1,2,3\n" + ARFF_ROWS + "%\n"),
        ("a.arff", (ARFF.replace("@r", "@R") + ARFF_ROWS + "?,1,?\n").replace("\n", "\r\n")),
        ("a.arff", ARFF.replace(" age ", ' "age" ') + ARFF_ROWS.replace(",", ", ")),
        ("a.json", json.dumps(RECORDS)),
        ("a.txt", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"count": 4, "rows": RECORDS})),
        ("a.json", json.dumps(FRAME.to_dict("list"))),
        ("a.json", FRAME.to_json()),
        ("a.json", FRAME.to_json(orient="table")),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("a.jsonl", " \n\n".join(map(json.dumps, RECORDS))),
        ("a.xls", FRAME.to_csv(sep="\t", index=False)),
        ("a.mat", FRAME.to_csv(sep=" ", index=False)),
    ],
)
def test_text_format_is_detected_from_content(write_file, name, text):
    data = load_dataset(write_file(name, text))
    assert (data.points.tolist(), data.columns, data.source.name) == (POINTS, ("age", "pay"), name)


@pytest.mark.parametrize("quote", "'\"")
def test_arff_with_strings_dates_and_accents(write_file, quote):
    head = "@relation r\n@attribute name string\n@attribute 'age in years' INTEGER\n@attribute pay real\n"
    head += "@attribute since date yyyy\n@attribute town{Köln,Nîmes}\n@data\n"
    rows = "'Lee, Ann',20,5.1,1999,Köln\nNA, 22, 6, 2001, ?\n'O\\'Neil',50,9,1987,Nîmes\n\n'5%',52,8,2020,Köln\n"
    data = load_dataset(write_file("a.arff", (head + rows).replace("'", quote)))
    assert (data.points.tolist(), data.columns) == (POINTS, ("age in years", "pay"))
    assert data.names == ("Lee, Ann", "NA", f"O{quote}Neil", "5%")


def test_json_points(write_file):
    assert load_dataset(write_file("a.json", json.dumps(POINTS, indent=1))).points.tolist() == POINTS
    data = load_dataset(write_file("a.json", json.dumps(dict(zip("ABCD", POINTS, strict=True)))))
    assert (data.points.tolist(), data.names) == (POINTS, tuple("ABCD"))


@pytest.mark.parametrize("name", ["a.xls", "a.csv", "a"])
def test_workbook_is_detected_from_content(tmp_path, name):
    book = openpyxl.Workbook()
    for row in [["age", "pay"], *POINTS]:
        book.active.append(row)
    book.save(tmp_path / name)
    assert load_dataset(tmp_path / name).points.tolist() == POINTS


def test_npy(tmp_path):
    np.save(tmp_path / "plain.npy", POINTS)
    np.save(tmp_path / "named.npy", FRAME.to_records(index=False))
    assert load_dataset(tmp_path / "plain.npy").points.tolist() == POINTS
    assert load_dataset(tmp_path / "named.npy").columns == ("age", "pay")
    np.save(tmp_path / "pickled.npy", np.array(POINTS, object))
    with pytest.raises(InputError, match="pickle"):
        load_dataset(tmp_path / "pickled.npy")


def test_mat(tmp_path):
    savemat(tmp_path / "matrix.mat", {"y": [1, 1, 2, 2], "X": POINTS, "about": "text " * 9}, do_compression=True)
    savemat(tmp_path / "vectors.mat", {**FRAME.to_dict("list"), "k": 2})
    for name, variables in [("matrix.mat", "X"), ("vectors.mat", "age, pay")]:
        data = load_dataset(tmp_path / name)
        assert data.points.tolist() == POINTS
        assert f"Variables read: {variables}." in format_report(data)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, POINTS)),
        ("a.mat", lambda path: savemat(path, {"X": POINTS})),
        ("a.xlsx", lambda path: FRAME.to_excel(path)),
        ("a.json", lambda path: FRAME.to_json(path, orient="records")),
    ],
)
def test_truncated_file_is_rejected(tmp_path, name, write):
    write(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{name} cannot be read as"):
        load_dataset(tmp_path / name)


def test_unsupported_file_error_names_the_format(tmp_path, write_file):
    FRAME.to_pickle(tmp_path / "a.pkl")
    for path, message in [
        (tmp_path / "a.pkl", "is not text"),
        (write_file("a.json", FRAME.to_json(orient="split")), "list of records"),
        (write_file("b.json", FRAME.set_axis(list("ABCD")).to_json(orient="index")), "list of records"),
        (write_file("a.arff", ARFF + "20,oops,1\n"), "as ARFF.*oops"),
        (write_file("b.arff", ARFF + "20,5\n22,6\n"), "as ARFF.*3 attributes"),
        (write_file("c.arff", ARFF + "{0 20, 1 5, 2 1}\n"), "as ARFF"),
        (write_file("c.json", "// pay\n" + json.dumps(RECORDS)), "as JSON"),
    ]:
        with pytest.raises(InputError, match=message):
            load_dataset(path)


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "Año"), ("cp1250", "Výška"), ("cp949", "나이")])
def test_detected_code_page_is_reported_and_encoding_overrides_it(write_file, encoding, name):
    path = write_file("a.csv", f"{name},Edad\n1,2\n3,4\n9,9\n", encoding)
    assert "Guessed the code page" in format_report(load_dataset(path))
    assert "Guessed" not in format_report(load_dataset(path, encoding=encoding))
    run = kv.kmeans(path, 2, encoding=encoding)
    assert run.columns == [name, "Edad"]
    run.save(path.with_name("out.csv"))
    assert run.predict(path).tolist() == run.predict(path.with_name("out.csv")).tolist() == run.labels.tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_encoding_is_not_reported(write_file, encoding):
    path = write_file("a.csv", "Año,Edad\n1,2\n3,4\n", encoding)
    for data in (load_dataset(path), load_dataset(path, encoding=encoding.removesuffix("-sig"))):
        assert format_report(data) == "Columns used: Año, Edad."


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "is not utf-8 text.*0xf1"), *((bad, "must name a code page") for bad in ("ansi-ish", "hex", "", 1252))],
)
def test_invalid_encoding_is_rejected(write_file, encoding, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file("a.csv", "Año,Edad\n1,2\n", "cp1252"), encoding=encoding)


def test_encoding_is_rejected_for_in_memory_data():
    with pytest.raises(InputError, match="encoding is for reading a file"):
        load_dataset(FRAME, encoding="cp1252")


@pytest.mark.parametrize("separator", [" ", "   ", "\t", " \t"])
@pytest.mark.parametrize("relation", ["@relation r\n", "", "% no relation\n"])
def test_arff_with_whitespace_separators(write_file, relation, separator):
    head = ARFF.replace("@relation r\n", relation).replace("@data", "@attribute name string\n@data")
    rows = "".join(f"{row.replace(',', separator)}{separator}'Lee, {row[:2]}'\n" for row in ARFF_ROWS.split())
    data = load_dataset(write_file("a.arff", head + rows))
    assert (data.points.tolist(), data.columns, data.names[0]) == (POINTS, ("age", "pay"), "Lee, 20")


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize(
    "header",
    [
        "age|pay|crop\nc|c|c\n||class",
        "age|pay|crop\ncontinuous|continuous|discrete\n||",
        "age|pay|crop\nc|c|d\n",
        "age|pay|crop\nc|c|30.5 12.5 7.5 9.5\nunit=year||",
        "age|pay|crop\n||\n||meta",
        "age|pay|crop\nc|c|c\n||i",
        "age|pay|crop\nc|c|d",
        "C#age|C#pay|cC#crop",
    ],
)
def test_orange_header_declares_features(write_file, header, separator):
    path = write_file("a.tab", f"{header}\n20|5.1|30.5\n22|6|12.5\n50|9|7.5\n52|8|9.5\n".replace("|", separator))
    data = load_dataset(path)
    assert (data.points.tolist(), data.columns, data.input_row_count) == (POINTS, ("age", "pay"), 4)
    assert "skipped" not in format_report(data)
    assert load_dataset(path, columns=["crop"]).points.ravel().tolist() == [30.5, 12.5, 7.5, 9.5]


def test_orange_meta_column_names_points(write_file):
    data = load_dataset(write_file("a.tab", "who\t400\t500\nstring\tc\tc\nmeta\nAnn\t1\t2\nBen\t3\t5\n"))
    assert (data.points.tolist(), data.columns, data.names) == ([[1, 2], [3, 5]], ("400", "500"), ("Ann", "Ben"))


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("comment", ["", "# source\n#\n"])
def test_lrn_header_declares_features(write_file, comment, separator):
    text = "% 4\n% 4\n% 9|1|1|0|\n% Key|age|pay|z|\n7|20|5.1|.5\n3|22|6|.1\n9|50|9|.7\n4|52|8|.2\n"
    data = load_dataset(write_file("a.lrn", comment + text.replace("|", separator)))
    assert (data.points.tolist(), data.columns, data.ids.tolist()) == (POINTS, ("age", "pay"), [7, 3, 9, 4])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_compressed_csv(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"a.csv.{suffix}"
    FRAME.to_csv(path, index=False)
    data = load_dataset(path)
    assert (data.points.tolist(), data.columns, data.source) == (POINTS, ("age", "pay"), path.resolve())
    monkeypatch.setattr("kmeans_viz.data.loading.MAX_FILE_BYTES", 20)
    with pytest.raises(InputError, match="decompresses to more than"):
        load_dataset(path)
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match="cannot be read as"):
        load_dataset(path)


def test_tar_archive_is_rejected(tmp_path):
    FRAME.to_csv(tmp_path / "a.tar.gz")
    with pytest.raises(InputError, match="tar archive"):
        load_dataset(tmp_path / "a.tar.gz")


def test_parquet(tmp_path, monkeypatch):
    FRAME.set_axis(list("ABCD")).to_parquet(tmp_path / "a.parquet")
    data = load_dataset(tmp_path / "a.parquet")
    assert (data.points.tolist(), data.columns, data.names) == (POINTS, ("age", "pay"), tuple("ABCD"))
    pd.DataFrame({"x": 1.5, "text": ["a" * 100] * 2000}).to_parquet(tmp_path / "repeated.parquet")
    monkeypatch.setattr("kmeans_viz.data.dataset.MAX_FILE_BYTES", 50_000)
    with pytest.raises(InputError, match="once decompressed"):
        load_dataset(tmp_path / "repeated.parquet")


def test_parquet_names_missing_library(tmp_path, monkeypatch):
    pl.DataFrame(RECORDS).write_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        load_dataset(tmp_path / "a.parquet")


def test_mat_with_rgb_array_is_photograph(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 5000, 3), dtype=np.uint8)
    savemat(tmp_path / "a.mat", {"A": pixels, "k": 16})
    data, expected = load_dataset(tmp_path / "a.mat"), load_dataset(pixels)
    assert (type(data), data.source.name) == (type(expected), "a.mat")
    np.testing.assert_array_equal(data.points, expected.points)


def test_formatted_empty_cells_do_not_count_towards_cell_limit(tmp_path):
    book = openpyxl.Workbook()
    for row in [["age", "pay"], *POINTS]:
        book.active.append(row)
    book.active["XFD1"].number_format = book.active["A7000"].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    data = load_dataset(tmp_path / "a.xlsx")
    assert (data.points.tolist(), data.input_row_count) == (POINTS, 4)
