import pytest

from retroscope.workers import jit


@pytest.fixture(params=["interpreted", "compiled"])
def loops(request, monkeypatch):
    """Run the test both ways in which the kernels' loops can run."""
    monkeypatch.setattr(jit, "interpreted_items_left", 10**18 if request.param == "interpreted" else 0)
