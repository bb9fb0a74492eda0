"""`make lowest` tries one lower bound of each dependency, so each must have one, and the same everywhere."""

import tomllib

from packaging.requirements import Requirement

from tests.support.servers import ROOT


def requirements(file):
    project = tomllib.loads((ROOT / file).read_text())["project"]
    extras = (each for name, each in project["optional-dependencies"].items() if name not in ("dev", "fuzz"))
    return {Requirement(text) for each in (project["dependencies"], *extras) for text in each}


def test_each_dependency_has_one_lower_bound():
    stated = requirements("pyproject.toml")
    assert requirements("retrolog/pyproject.toml") <= stated
    assert sorted(each.name for each in stated) == sorted({each.name for each in stated})
    assert [each for each in stated if not any(bound.operator in (">=", "==") for bound in each.specifier)] == []
