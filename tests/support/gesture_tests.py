"""Browser tests that the widget and the saved page share. A subclass supplies the `ground` fixture.

That is a `BrowserDriver` for a playground of 300 points in blobs. The `fresh` fixture resets it.
"""

import numpy as np
import pytest
from support.browser import wait_until


class GestureTests:
    @pytest.fixture
    def fresh(self, ground):
        ground.scroll_into_view()
        ground.button("Centroids").click()
        ground.control("source").select_option("moons")
        ground.wait_for_text("Pick 2 starting")
        ground.control("source").select_option("blobs")
        ground.wait_for_text("Pick 3 starting")
        return ground

    def place_two_centroids(self, ground):
        ground.button("Clear").click()
        ground.wait_for_text("no centroids")
        ground.click(0.3, 0.5)
        ground.click(0.7, 0.5)
        wait_until(lambda: ground.has_centroid(1, 0.7, 0.5))

    def test_a_centroid_follows_the_mouse_or_a_finger_and_can_be_removed(self, fresh):
        self.place_two_centroids(fresh)
        fresh.drag((0.7, 0.5), (0.85, 0.15))
        wait_until(lambda: fresh.has_centroid(1, 0.85, 0.15))
        assert not fresh.has_centroid(1, 0.7, 0.5)
        fresh.touch_drag((0.3, 0.5), (0.12, 0.85))
        wait_until(lambda: fresh.has_centroid(0, 0.12, 0.85))
        fresh.page.mouse.dblclick(*fresh.at(0.12, 0.85))
        wait_until(lambda: fresh.has_centroid(0, 0.85, 0.15))
        assert fresh.control("k").get_attribute("aria-valuetext") == "1"

    def test_undo_restores_sprayed_points_after_a_change_of_data_set(self, fresh):
        before = fresh.csv()
        fresh.button("Spray").click()
        fresh.drag((0.6, 0.15), (0.9, 0.15))
        fresh.wait_for_text("Spray points")
        drawn = fresh.csv()
        assert len(drawn) > len(before) + 15 and drawn[:301] == before
        assert np.loadtxt(drawn[301:], delimiter=",")[:, 1].min() > 1
        fresh.control("source").select_option("customers")
        fresh.button("Standardize the columns").wait_for()
        fresh.button("Undo").click()
        assert fresh.csv() == drawn
        fresh.page.keyboard.press("Control+z")
        assert fresh.csv() == before
        fresh.page.keyboard.press("Control+Shift+z")
        assert fresh.csv() == drawn

    def test_outcome_button_restores_its_initialization(self, fresh):
        self.place_two_centroids(fresh)
        fresh.button("End").click()
        fresh.wait_for_text("Result")
        fresh.button("New start").click()
        fresh.wait_for_text("Pick 2 starting")
        fresh.root.locator("button[title*='by hand']").click()
        wait_until(lambda: fresh.has_centroid(0, 0.3, 0.5) and fresh.has_centroid(1, 0.7, 0.5))

    def test_keys_work_after_any_control_and_a_new_start_stops_play(self, fresh):
        keyboard, step = fresh.page.keyboard, fresh.control("step")
        fresh.control("standardize").click()
        fresh.root.get_by_text("z-scores").wait_for()
        keyboard.press("ArrowRight")
        fresh.wait_for_text("Draw the boundaries")
        fresh.control("standardize").click()
        fresh.button("New start").click()
        fresh.wait_for_text("Pick 3 starting")
        keyboard.press(" ")
        fresh.button("Pause").wait_for()
        wait_until(lambda: int(step.input_value()) > 2)
        fresh.button("New start").click()
        fresh.button("Play").wait_for()
        fresh.wait_for_text("Pick 3 starting")
        fresh.page.wait_for_timeout(1300)
        assert step.input_value() == "1"
