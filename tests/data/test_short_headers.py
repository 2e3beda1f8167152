"""A header is often the only text in a table, so encoding detection has little evidence."""

import pytest

import kmeans_viz as kv

HEADERS = ["Año,Niño", "Temp °F,y", "m²,prix €", "β,α", "Δx,Δy", "é,è", "£,€", "年齢,収入"]


@pytest.mark.parametrize("rows", [3, 200])
@pytest.mark.parametrize("header", HEADERS)
def test_utf_8_is_never_detected_as_code_page(tmp_path, header, rows):
    path = tmp_path / "short.csv"
    path.write_text(header + "".join(f"\n{i * 7 % 13}.5,{i * 3 % 11}" for i in range(rows)), "utf-8")
    assert kv.kmeans(path, 2).columns == header.split(",")
