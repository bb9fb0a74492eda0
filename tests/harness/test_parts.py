"""How a part is installed, whatever its source."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from tools import parts
from tools.parts import PARTS, Unavailable, folder
from tools.parts.part import Part, run, write_launcher


@dataclass(frozen=True)
class Scripted(Part):
    """Each installation takes the next step."""

    steps: list = field(repr=False)
    version: int = 1

    def install(self, place):
        self.steps.pop(0)(place)


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "HOME", tmp_path)

    def script(*steps, **recipe):
        monkeypatch.setitem(PARTS, "thing", Scripted(list(steps), **recipe))

    return script


def leaving(name):
    return lambda place: (place / f"{name}.txt").touch()


def left():
    return [file.stem for file in folder("thing").glob("*.txt")]


def test_one_installs_while_the_others_wait(script):
    everyone = threading.Barrier(4)

    def slowly(place):
        run("sleep", "0.2")
        leaving("whole")(place)

    def ask(_):
        everyone.wait()
        return left()

    script(slowly)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, range(4))) == [["whole"]] * 4


def test_an_interrupted_installation_starts_over(script):
    def interrupted(place):
        leaving("half")(place)
        raise KeyboardInterrupt

    script(interrupted, leaving("whole"))
    with pytest.raises(KeyboardInterrupt):
        folder("thing")
    assert left() == left() == ["whole"]


def test_a_new_recipe_is_installed_anew(script):
    script(leaving("old"))
    assert left() == ["old"]
    script(leaving("new"), version=2)
    assert left() == ["new"]


@pytest.mark.parametrize(("remedy", "command"), [("", "make parts ONLY=thing"), ("get thing", "get thing")])
def test_a_part_that_cannot_be_had_says_why_and_how_to_get_it(script, remedy, command):
    script(lambda place: write_launcher(place, "thing", place / "absent"), remedy=remedy)
    with pytest.raises(Unavailable, match=f"it has no .*absent\nTo get it, run: {command}$"):
        folder("thing")
