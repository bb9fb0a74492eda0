import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import Console
from tests.support.incident import store_incident
from tests.support.serving import Serving
from tools import parts


# For each module, because Playwright holds an event loop in this thread for as long as it runs.
@pytest.fixture(scope="module")
def browser(servers_allowed):
    parts.require("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # No name but loopback's resolves, so that the browser's own services reach nothing.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[rules, "--no-proxy-server"])


@pytest.fixture(scope="module")
def server(servers_allowed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("incident")
    store_incident(folder)
    with Serving(folder) as serving:
        yield serving


@pytest.fixture(scope="module")
def tab(browser):
    return Console(browser.new_page(viewport={"width": 1400, "height": 900}))


@pytest.fixture
def console(tab):
    """A tab that must meet no script error, break no content policy and ask no other host."""
    tab.problems.clear()
    yield tab
    tab.page.goto("about:blank")
    assert tab.problems == []
