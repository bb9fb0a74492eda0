import os

import pytest


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """Keep the developer's Kafka settings out of the tests, and the clients' clock files out of their home."""
    for name in [name for name in os.environ if name.startswith("RETROLOG_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(autouse=True)
def s3_started_early(request):
    """SeaweedFS takes no data in its first 15 seconds, so it spends them beside other tests."""
    if "kafka" in request.fixturenames and any("s3" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("s3")
