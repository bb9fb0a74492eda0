"""Every case of the scripts in this folder. README.md describes them."""

import functools

import pytest

from tests.support.script_runner import Loaded
from tests.support.scripts import FOLDER, read_script

CASES = [case for path in sorted(FOLDER.glob("*.test")) for case in read_script(path)]
assert CASES, f"there are no scripts in {FOLDER}"


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Cases only read, so those with the same load share a store."""
    return functools.cache(lambda load: Loaded(load, tmp_path_factory.mktemp("script")))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.place)
def test_case(loaded, case):
    loaded(case.load).run(case)
