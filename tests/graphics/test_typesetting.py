from kmeans_viz.graphics.marks import Typesetter

MONOSPACED = Typesetter(lambda text, bold: len(text))


def test_a_word_shrinks_before_it_is_broken():
    assert MONOSPACED.fit_text("full k-means", 10, 56, max_lines=2) == ("full\nk-means", 8)
    assert MONOSPACED.fit_text("Zusammenfassung", 10, 80, max_lines=2) == (
        "Zusammen\nfassung",
        10,
    )  # too long at any size
