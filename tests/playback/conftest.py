import duckdb
import pytest

from tests.support.playback import CACHE, Bench
from tests.support.postgres import Postgres


@pytest.fixture(autouse=True)
def _settings(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(CACHE))
    monkeypatch.delenv("RETROLOG_URL", raising=False)


@pytest.fixture
def bench(tmp_path):
    """Its database is an empty DuckDB file."""
    duckdb.connect(tmp_path / "shop.duckdb").close()
    return Bench(tmp_path, tmp_path / "shop.duckdb")


@pytest.fixture
def notes(tmp_path):
    return tmp_path / "notes.jsonl"


@pytest.fixture(scope="session")
def old_server(servers_allowed):
    with Postgres(17) as server:
        yield server


@pytest.fixture(scope="session")
def new_server(servers_allowed):
    with Postgres(18) as server:
        yield server
