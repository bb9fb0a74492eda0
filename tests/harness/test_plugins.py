"""The plugins that choose the tests and forbid skips, each in a pytest of its own."""

import os
import re
import subprocess
import sys

from tests.support.servers import ROOT

SKIPS = """
import pytest

def test_passes(): pass

def test_skips(): pytest.skip("no time")

@pytest.mark.skipif(True, reason="no time")
def test_is_marked(): pass

@pytest.mark.xfail
def test_is_expected_to_fail(): assert False
"""
NEEDS = """
import pytest
from tests.support.postgres import Postgres
from tests.support.serving import Serving

@pytest.fixture
def database(servers_allowed): pass

def test_needs_nothing(): pass

def test_says_what_it_needs(database): pass

def test_does_not_say(): Postgres(17)

def test_serves(): Serving("absent").__enter__()

@pytest.mark.parametrize("place", ["folder", "s3"])
def test_case(request, place): pass
"""


def run_pytest(folder, *options):
    """Return each test's or module's outcome, and the output."""
    command = [sys.executable, "-m", "pytest", "-rA", "-ptests.support.needs", "-ptests.support.no_skips", *options]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout
    found = re.findall(r"^(PASSED|FAILED|ERROR|SKIPPED|XFAIL) (?:\S+::)?(\S+)", output, re.M)
    return {name: outcome for outcome, name in found}, output


def test_a_skip_is_a_failure(tmp_path):
    (tmp_path / "test_some.py").write_text(SKIPS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('absent_module')")
    outcomes, output = run_pytest(tmp_path, "--continue-on-collection-errors")
    assert outcomes == {
        "test_passes": "PASSED",
        "test_skips": "FAILED",
        "test_is_marked": "ERROR",
        "test_is_expected_to_fail": "FAILED",
        "test_module.py": "ERROR",
    }
    assert "No test may be skipped or expected to fail. Skipped: no time" in output


def test_a_test_that_needs_a_server_is_left_out_or_fails(tmp_path):
    (tmp_path / "test_some.py").write_text(NEEDS)
    outcomes, output = run_pytest(tmp_path, "-m", "not server")
    assert outcomes == {
        "test_needs_nothing": "PASSED",
        "test_does_not_say": "FAILED",
        "test_serves": "FAILED",
        "test_case[folder]": "PASSED",
    }
    assert len(re.findall(r"^E .*must use the fixture servers_allowed", output, re.M)) == 2
