import gc
import os
import signal

import pytest

pytest_plugins = ["tests.support.needs", "tests.support.no_skips"]


def pytest_configure(config):
    # kafka-python reads its schemas with calls that Python 3.11 and 3.12 deprecate.
    config.addinivalue_line("filterwarnings", "ignore:(read|open)_text is deprecated:DeprecationWarning")
    # `&` and nohup ignore these, and children would inherit that. A handler they do not inherit.
    for number in signal.SIGINT, signal.SIGHUP:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports every library. Those objects stay, so the garbage collector need never look at them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _children_without_pandas(tmp_path_factory):
    """A plain install has no pandas. Where PyArrow finds it, each process that a test starts would import it."""
    folder = tmp_path_factory.mktemp("hidden")
    (folder / "pandas.py").write_text("raise ModuleNotFoundError(name='pandas')")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def _usual_allocators():
    """Commands that run for long set these. If a test runs one in this process, later children would inherit them."""
    yield
    for name in "ARROW_DEFAULT_MEMORY_POOL", "NUMPY_MADVISE_HUGEPAGE":
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def kafka(servers_allowed, tmp_path_factory):
    """A running broker. A test that stops it starts it again."""
    from tests.support.kafka import Broker

    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def s3(servers_allowed, tmp_path_factory):
    from tests.support.s3 import S3

    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def java(servers_allowed):
    """Maven has built java/, and its tests have passed."""
    from tests.support.java import built

    built()
