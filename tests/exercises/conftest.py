import pytest
from support.exercises import worksheets


@pytest.fixture
def low_resolution_images(monkeypatch):
    """Speed up tests that read only a sheet's text and page breaks."""
    monkeypatch.setattr(worksheets, "PIXEL_RATIO", 0.25)
