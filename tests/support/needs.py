"""A pytest plugin that knows which tests need a server, and which worker runs each test.

A test needs a server if it uses the fixture `servers_allowed`, itself or through another fixture. No other test can get
a program from tools/parts, so the choice that `make check` makes cannot drift.
"""

import pytest

from tools import parts

# Fixtures that cost much and last for the run. The first that a file uses names the worker that runs its server tests.
SHARED = "java", "kafka", "s3", "hinting_server"


@pytest.fixture(scope="session")
def servers_allowed():
    pass


def pytest_configure(config):
    config.addinivalue_line("markers", "server: given to each test that uses the fixture servers_allowed")


@pytest.hookimpl(tryfirst=True)  # before -m and xdist read the marks
def pytest_collection_modifyitems(items):
    used = {}
    for test in items:
        used.setdefault(test.path, set()).update(test.fixturenames)
    for test in items:
        if _needs_a_server(test):
            test.add_marker("server")
            test.add_marker(pytest.mark.xdist_group(next((f for f in SHARED if f in used[test.path]), _file(test))))
        elif _shares_with_its_file(test):
            test.add_marker(pytest.mark.xdist_group(_file(test)))
    # The long groups start first. They mostly wait, and meanwhile the other workers keep the cores busy.
    items.sort(key=lambda test: not _needs_a_server(test))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if not _needs_a_server(item) and item.config.option.markexpr:
            patch.setattr(parts, "folder", _refuse)
        return (yield)


def _refuse(name):
    pytest.fail(f"this test needs {name}, so it or one of its fixtures must use the fixture servers_allowed")


def _needs_a_server(test):
    return "servers_allowed" in test.fixturenames


def _shares_with_its_file(test):
    return any(fixtures[-1].scope == "module" for fixtures in test._fixtureinfo.name2fixturedefs.values())


def _file(test):
    return f"{test.path.parent.name}.{test.path.stem.removeprefix('test_')}"
