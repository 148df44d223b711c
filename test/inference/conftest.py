import pytest
from inference.stand_in import Gpu


@pytest.fixture
def gpu(monkeypatch):
    """A stand-in. With it, a segmenter on the CPU captures its stages."""
    return Gpu(monkeypatch)
