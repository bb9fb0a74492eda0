"""The scripts prove something only if a wrong or malformed one fails, and says where."""

import re

import pytest

from tests.support.script_runner import CaseFailure, Loaded
from tests.support.scripts import ScriptError, read_script

LOAD = "load app\n  10ms  n1  x=1\n  20ms  n1  x=2\n"
FIRST = "eval SELECT x FROM app ON TIME 10\n"
EXPLAINED = "eval --explain-match --context 1 SELECT x FROM app WHEN EXISTS v IN x : (v = 1)\n  10ms  n1.x=1\n"
EVERY_WAY = ["naive evaluator", "stored query", "HTTP", "WATCH"]


def cases_of(folder, text):
    (folder / "bad.test").write_text(text, encoding="utf-8")
    return read_script(folder / "bad.test")


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loaded")
    (case,) = cases_of(folder, f"{LOAD}{FIRST}  10ms  n1.x=1\n")
    loaded = Loaded(case.load, folder / "store")
    loaded.run(case)
    return loaded


@pytest.mark.parametrize(
    ("text", "ways"),
    [
        (f"{FIRST}  10ms  n1.x=2", EVERY_WAY),
        (f"{FIRST}  10ms  n1.x=true", EVERY_WAY),
        (f"{FIRST}  10ms  n1.x=1.0", EVERY_WAY),
        (f"{FIRST}  10.000001ms  n1.x=1", EVERY_WAY),
        (f"{FIRST}  10ms", EVERY_WAY),
        (f"{FIRST}  expect empty", EVERY_WAY),
        (f"{FIRST}  10ms  n1.x=1\n  expect 1 of 2 cuts", EVERY_WAY),
        (f"{FIRST}  expect type error", EVERY_WAY),
        (f"{FIRST}  expect error 1:8 unknown", EVERY_WAY),
        ("eval SELECT x FROM app\n  20ms  n1.x=2\n  10ms  n1.x=1", EVERY_WAY),
        ("eval SELECT x FROM app WHEN 1 IN x EPISODES\n  start=10ms  end=null  duration_ns=10ms  cuts=1", EVERY_WAY),
        ("eval SELECT x FROM app WHEN MAX(x)\n  expect empty", EVERY_WAY),
        ("eval SELECT y FROM app\n  expect empty", EVERY_WAY),
        ("eval SELECT y FROM app\n  expect error 1:8 unknown log", EVERY_WAY),
        ("eval SELECT x FROM app WHERE TRUE\n  expect error 1:20 WHEN", EVERY_WAY),
        # WATCH refuses the first, and has no evidence to give for the others.
        ("eval SELECT x FROM app SUMMARY\n  start=10ms  cuts=3", EVERY_WAY[:3]),
        (f"{EXPLAINED}    why  v  n1.x=1  age_ns=1ms\n    context  10ms  n1  x=1", ["stored query", "HTTP"]),
        (f"{EXPLAINED}    why  v  n1.x=1  age_ns=0ms", ["stored query", "HTTP"]),
    ],
)
def test_each_way_of_asking_notices_a_wrong_expectation(loaded, tmp_path, text, ways):
    (case,) = cases_of(tmp_path, LOAD + text)
    with pytest.raises(CaseFailure, match=r"^bad\.test:4: SELECT") as failure:
        loaded.run(case)
    assert re.findall(rf"^({'|'.join(EVERY_WAY)}): AssertionError", str(failure.value), re.MULTILINE) == ways


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        (LOAD + FIRST, 4, "an eval needs one of"),
        (f"{LOAD}{FIRST}  expect 1 of 1 cuts", 4, "an eval needs one of"),
        (f"{LOAD}{FIRST}  10ms  n1.x=1\n  expect type error", 4, "an eval needs one of"),
        (f"{LOAD}{FIRST}  expect type error\n  expect 1 of 1 cuts", 4, "no counts"),
        (f"{LOAD}{FIRST}  expect empty\n  10ms  n1.x=1", 6, "contradict"),
        (f"{LOAD}{FIRST}  10ms  n1.x=1\n  expect empty", 6, "contradict"),
        (f"{LOAD}{FIRST}  expect emtpy", 5, "expected empty"),
        (f"{LOAD}{FIRST}\n  10ms  n1.x=1", 6, "right under"),
        (f"{LOAD}{FIRST}10ms  n1.x=1", 5, "expected load"),
        (f"{LOAD}{FIRST}  10ms  n1.x=1  n1.x=2", 5, "out of place"),
        (f"{LOAD}{FIRST}  10ms  n1.x=1 n2.x=2", 5, "syntax"),
        (f"{LOAD}{FIRST}  10ms  n1.x=1\n    why  v  n1.x=1  age_ns=0ms", 6, "its option"),
        (f"{LOAD}{FIRST}  expect empty\n{LOAD}", 9, "does not end with an eval"),
        (f"{LOAD}eval --explain SELECT x FROM app", 4, "expected load"),
        (f"{LOAD}  20ms  n1  x=3", 4, "collide"),
        (f"{LOAD}  30  n1  x=3", 4, "not a duration"),
        (f"{LOAD}  30ms n1 x=3", 4, "two spaces apart"),
        (f"{LOAD}  30ms  n1  x=1+1", 4, "not a value"),
        (f"{FIRST}  expect empty", 1, "nothing is loaded"),
        ("# Nothing but a comment.", 1, "does not end with an eval"),
    ],
)
def test_a_malformed_script_is_refused_with_its_place(tmp_path, text, line, problem):
    with pytest.raises(ScriptError, match=rf"^bad\.test:{line}: .*{problem}"):
        cases_of(tmp_path, text)
