import pytest

from retroscope.workers import jit
from tests.support.thrift import thrift


@pytest.fixture(params=["interpreted", "compiled"])
def loops(request, monkeypatch):
    """Run the test both ways in which a loop can run."""
    monkeypatch.setattr(jit, "INTERPRETED_STEPS", 10**18 if request.param == "interpreted" else 0)


@pytest.fixture
def thrifty():
    with thrift():
        yield
