"""A pytest plugin that knows which tests need a server, and which worker runs each test.

A test needs a server if it uses the fixture `servers_allowed`, itself or through another fixture. No other test can get
a program from tools/parts or start `retroscope serve`, so the choice that `make check` makes cannot drift.
"""

import re

import pytest


@pytest.fixture(scope="session")
def servers_allowed():
    pass


def pytest_configure(config):
    config.addinivalue_line("markers", "server: given to each test that uses the fixture servers_allowed")


@pytest.hookimpl(tryfirst=True)  # before -m and xdist read the marks
def pytest_collection_modifyitems(items):
    for test in items:
        if _needs_a_server(test):
            test.add_marker("server")
            # A folder's tests share their servers. Maven builds in place, so only one worker may run it.
            test.add_marker(pytest.mark.xdist_group("java" if "java" in test.fixturenames else test.path.parent.name))
        elif any(fixtures[-1].scope == "module" for fixtures in test._fixtureinfo.name2fixturedefs.values()):
            test.add_marker(pytest.mark.xdist_group(f"{test.path.parent.name}.{test.path.stem}"))
    # The long groups start first, and the short tests fill in at the end.
    items.sort(key=lambda test: not _needs_a_server(test))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if not _needs_a_server(item):
            patch.setattr("tools.parts.folder", _refuse)
            patch.setattr("tests.support.serving.Serving.__enter__", _refuse)
        return (yield)


def _refuse(_):
    pytest.fail("this test needs a server, so it or one of its fixtures must use the fixture servers_allowed")


def _needs_a_server(test):
    # A test may also ask `request` for a server in the one case that is named after it.
    by_case = "request" in test._fixtureinfo.argnames and re.search(r"\[.*(kafka|s3)", test.name)
    return "servers_allowed" in test.fixturenames or bool(by_case)
