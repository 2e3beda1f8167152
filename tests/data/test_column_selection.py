"""Default column selection, `exclude_columns`, and the advice about a dominant column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.data import format_notes, load_dataset

import kmeans_viz as kv
from kmeans_viz import InputError
from kmeans_viz.cli import main
from kmeans_viz.clustering import ALGORITHMS

MEASUREMENTS = {"width": [1.5, 2.5, 1.0, 8.5, 9.0, 7.5], "depth": [2.0, 1.5, 3.0, 9.5, 7.0, 8.0]}
IDS, LABELS = [5012, 1077, 9340, 2218, 7605, 3991], [1, 2, 1, 3, 2, 3]
DISTANCES = [[0, 2, 6], [2, 0, 5], [6, 5, 0]]


def make_frame(name, values):
    return pd.DataFrame({name: values, **MEASUREMENTS})


@pytest.mark.parametrize("function", ALGORITHMS.values())
def test_exclude_columns_in_each_algorithm(function):
    run = function(make_frame("koodi", IDS).assign(id=IDS), 2, exclude_columns=["KOODI"])
    assert np.array_equal(run.centroids, function(pd.DataFrame(MEASUREMENTS), 2).centroids)


def test_exclude_columns_in_other_entry_points(tmp_path, capsys):
    frame = make_frame("koodi", IDS)
    assert list(kv.choose_k(frame, [2], exclude_columns="koodi")[2].columns) == list(MEASUREMENTS)
    assert list(kv.playground(frame, 2, exclude_columns=0).run.columns) == list(MEASUREMENTS)
    expected = kv.compare(LABELS, LABELS[::-1], data=frame, columns=list(MEASUREMENTS))
    assert repr(kv.compare(LABELS, LABELS[::-1], data=frame, exclude_columns="koodi")) == repr(expected)
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert main(["--exclude-columns", "koodi", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")]) == 0
    assert "Columns used: width, depth." in capsys.readouterr().out


def test_exclude_columns_in_array():
    assert load_dataset([[1, 2, 3], [4, 5, 6]], exclude_columns=-1).points.tolist() == [[1, 2], [4, 5]]
    assert load_dataset([[1, 2], [4, 5]], exclude_columns=[]).points.tolist() == [[1, 2], [4, 5]]


def test_excluded_column_neither_drops_rows_nor_raises():
    dataset = load_dataset(make_frame("mass", ["1", None, "3", "oops", "5", "6"]), exclude_columns="mass")
    assert dataset.points.shape == (6, 2)
    assert "Columns left out: mass (not chosen)." in format_notes(dataset)


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (MEASUREMENTS, {"exclude_columns": "height"}, "no column 'height'"),
        (MEASUREMENTS, {"exclude_columns": [0, 1]}, "removes every column"),
        (MEASUREMENTS, {"exclude_columns": 1.5}, "exclude_columns takes names"),
        (MEASUREMENTS, {"exclude_columns": 0, "columns": 1}, "not both"),
        (np.zeros((4, 4, 3), np.uint8), {"exclude_columns": 0}, "exclude_columns is for tables"),
    ],
)
def test_invalid_exclude_columns(data, arguments, message):
    with pytest.raises(InputError, match=message):
        load_dataset(pd.DataFrame(data) if isinstance(data, dict) else data, **arguments)


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("IDNumber,IDNo,IDCode,IDNUMBER,idnum,PatientIDNumber,CUSTOMERNO,Identifier", IDS),
        ("código,Codigo_Cliente,id del cliente,código postal,Kundennummer,Kunden-Nr.,PLZ,Matrikelnummer", IDS),
        ("identifiant,Code postal,código do produto,CEP,编号,客户编号,学号,用户ID,邮编", IDS),
        ("categoria,Categoría,tipo de cliente,Klasse,Kundengruppe,catégorie,espèce,rótulo,类别,真实标签", LABELS),
        ("#,No.,Nº,№,N°,Nr.,Número", [1, 2, 3, 3, 40, 50]),
        ("fecha,Datum,date de naissance,日期", [45306, 45310, 45400, 45306, 45001, 45002]),
    ],
)
def test_non_feature_columns_are_excluded(names, values):
    clustered = [name for name in names.split(",") if name in load_dataset(make_frame(name, values)).columns]
    assert clustered == []


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("número de clientes,numero de pedidos,Anzahl Kunden,nombre de lignes,líneas de código,lignes de code", IDS),
        ("linhas de código,Codezeilen,代码行数,客户数,信号,Kennzahl,data,IDLE,acid,LIPID,Lines of code", IDS),
        ("tamaño del grupo,alumnos por clase,Klassengröße,Gruppenstärke,número de clases,类别数,Start,#", LABELS[::-1]),
        ("código,Klasse,tipo,类别,IDNumber,#", [1.5, 2.5, 1.5, 3.25, 4, 5]),
        ("tipo,grupo,Klasse", IDS),
        ("#,Número", [1, 1, 1, 2, 2, 2]),
    ],
)
def test_features_with_similar_names_are_kept(names, values):
    excluded = [name for name in names.split(",") if name not in load_dataset(make_frame(name, values)).columns]
    assert excluded == []


def test_advice_names_exclude_columns_for_dominant_integer_column():
    assert "exclude_columns=['koodi']" in repr(kv.kmeans(make_frame("koodi", IDS), 2))
    report = repr(kv.kmeans(make_frame("massa", np.add(IDS, 0.5)), 2))
    assert "standardize=True" in report
    assert "exclude_columns" not in report


@pytest.mark.parametrize(
    "names", ["lat,lon", "Longitude,Latitude", "pickup_lat,pickup_lng", "纬度,经度", "peso,longitud"]
)
def test_no_scaling_advice_for_geographic_coordinates(names):
    frame = pd.DataFrame([[40.5, -120.5], [41.5, -75.5], [39.5, -100.5], [42.5, -80.5]], columns=names.split(","))
    assert ("standardize=True" in repr(kv.kmeans(frame, 2))) == (names == "peso,longitud")


def test_categorical_columns_are_excluded_as_in_pandas():
    codes = ["100", "700", None, "100", "300", "700"]
    expected = load_dataset(make_frame("plant", pd.Categorical(codes)))
    assert expected.columns == tuple(MEASUREMENTS)
    for frame in (
        pl.DataFrame({"plant": pl.Series(codes, dtype=pl.Categorical), **MEASUREMENTS}),
        pl.DataFrame({"plant": pl.Series(codes, dtype=pl.Enum(["100", "300", "700"])), **MEASUREMENTS}),
        pa.table({"plant": pa.array(codes).dictionary_encode(), **MEASUREMENTS}),
        pa.table({"plant": pa.array(LABELS).dictionary_encode(), **MEASUREMENTS}),
        pa.table({"plant": pa.array(codes).dictionary_encode(), **MEASUREMENTS}).to_pandas(types_mapper=pd.ArrowDtype),
    ):
        assert format_notes(load_dataset(frame)) == format_notes(expected)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
@pytest.mark.parametrize("values", [[1, 5, 2], [1, None, 2**100]])
def test_128_bit_integers(dtype, values):
    dataset = load_dataset(pl.DataFrame({"mass": pl.Series(values, dtype=dtype)}))
    assert dataset.points.ravel().tolist() == [value for value in values if value is not None]


@pytest.mark.parametrize(
    "text",
    [
        ",A,B,C\nA,0,2,6\nB,2,0,5\nC,6,5,0\n",
        "city;New.York;Rome;Oslo\nNew York;0;2,5;6\nRome;2,5;0;5\nOslo;6;5;0\n",
        ",A,B,C\nA,0,,\nB,2,0,\nC,6,5,0\n",
        ",A,B,C\nA,-,2,6\nB,2,-,5\nC,6,5,-\n",
        "A B C\nA 0 2 6\nB 2 0 5\nC 6 5 0\n",
        ",1,2,3\n1,0,2,6\n2,2,0,5\n3,6,5,0\n",
    ],
)
def test_distance_matrix_file_is_rejected(tmp_path, text):
    (tmp_path / "distances.csv").write_text(text)
    with pytest.raises(InputError, match="matrix of distances"):
        load_dataset(tmp_path / "distances.csv")


def test_distance_matrix_detection_requires_every_property():
    names = list("ABC")
    frame = pd.DataFrame(DISTANCES, names, names)
    with pytest.raises(InputError, match="matrix of distances"):
        load_dataset(frame)
    assert load_dataset(frame, names).points.tolist() == DISTANCES
    for other in (frame + np.eye(3), frame + np.tri(3, k=-1), frame.set_axis(list("PQR")), pd.DataFrame(DISTANCES)):
        assert load_dataset(other).points.shape == (3, 3)


def test_day_counts_under_event_name_are_dates():
    days = [43845, 44277, 45306, 41000, 44277, 42500]
    assert load_dataset(make_frame("Joined", days)).columns == tuple(MEASUREMENTS)
    assert load_dataset(make_frame("created_at", np.multiply(days, 40_000))).columns == tuple(MEASUREMENTS)
    assert "Joined" in load_dataset(make_frame("Joined", np.multiply(days, 3))).columns


@pytest.mark.parametrize(
    ("label", "last_row", "point_count"),
    [("Total", [12, 9], 3), ("Somme", [12, 9], 3), ("总计", [12, 9], 3), ("Média", [4, 3], 3), ("Total", [7, 7], 4)],
)
def test_labeled_summary_row_is_excluded_from_frames_and_files(tmp_path, label, last_row, point_count):
    frame = pd.DataFrame([[2, 1], [4, 5], [6, 3], last_row], [*"PQR", label], ["a", "b"])
    frame.to_csv(tmp_path / "table.csv")
    nested = frame.assign(tags=[[1, 2], [3], [], [4, 5]])
    for data in (frame, frame.reset_index(), pl.from_pandas(frame.reset_index()), nested, tmp_path / "table.csv"):
        assert load_dataset(data).names == tuple(frame.index[:point_count])
    assert (kv.kmeans(frame, 2).to_frame()["cluster"].iloc[-1] == -1) == (point_count == 3)
