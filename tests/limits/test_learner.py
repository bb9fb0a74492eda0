"""Plans, logs and feedback files of any size."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from learner_bridge import LearnerError
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.registry import Feedback, Switches
from learner_bridge.models.regression import fit
from learner_bridge.plans.sources import read_file
from tests.limits.capped import vast_file
from tests.limits.page import stated

PLAN_BYTES = stated("A plan or profile")
HEADER = "LOG:  duration: 1.0 ms  plan:\n"


def node(kind="Seq Scan", *inputs, **fields):
    return {"Node Type": kind, "Plan Rows": 1, "Plans": inputs, **fields}


def read(text):
    (path := Path("plan")).write_text(text if isinstance(text, str) else json.dumps({"Plan": text}))
    (rows,) = read_file(path, "17")
    return rows


def refuses(text, message):
    with pytest.raises(LearnerError, match=f"over the limit of {message}$"):
        read(text)


def test_a_plan():
    plan, message = json.dumps({"Plan": node()}), f"{PLAN_BYTES >> 20} MiB"
    assert len(read(plan.ljust(PLAN_BYTES))) == 1
    refuses(plan.ljust(PLAN_BYTES + 1), message)
    refuses(HEADER + "\t{\n" + f"\t{' ' * 1000}\n" * 50_000 + "\t}\n", message)
    refuses(json.dumps({"timestamp": "", "message": HEADER[6:] + plan.ljust(10 * PLAN_BYTES)}) + "\n", message)
    with pytest.raises(LearnerError, match=message):
        list(read_file(vast_file("plan", b"[{"), "17"))


def test_a_long_line_of_a_log_hides_no_plan():
    assert len(read("LOG:  " + "a" * 10 * PLAN_BYTES + f'\n{HEADER}\t{{"Plan": {json.dumps(node())}\n\t}}\n')) == 1


def test_operators():
    most = stated("Operators of a plan")
    assert len(read(node("Append", *[node()] * (most - 1)))) == most
    for count in most, 50 * most:
        refuses(node("Append", *[node()] * count), f"{most:,} operators")


@pytest.mark.parametrize(
    ("form", "opening"),
    [
        ('{"Plan": %s}', '{"Node Type": "Sort", "Plan Rows": 1, "Plans": ['),
        ('{"operator": [%s]}', '{"type": "FILTER", "children": ['),
    ],
    ids=["postgres", "duckdb"],
)
def test_depth(form, opening):
    most = stated("Depth of a plan")
    assert len(read(form % (opening * most + "]}" * most))) == most
    for levels in most + 1, 450, 50_000:
        refuses(form % (opening * levels + "]}" * levels), f"{most} levels")


def test_conditions():
    def scan(count):
        return node(Filter=" AND ".join(f"a{at} > 1" for at in range(count)))

    most = stated("Conditions of a plan")
    assert read(scan(most))[0].features["conditions"] == most
    for count in most + 1, 10 * most:
        refuses(scan(count), f"{most:,} conditions")


def test_the_text_of_conditions():
    most = stated("The text of a plan's conditions, together")
    assert len(read(node(Filter=("(" * 2000 + "a" + ")" * 2000).ljust(most)))) == 1
    for length in most + 1, 10 * most:
        refuses(node(Filter="(" * length), f"{most:,} characters")


def test_a_long_name_is_not_repeated_for_each_column():
    def signature(table, **fields):
        return read(node(Filter="a+" * 20_000 + "a", **{"Relation Name": table}, **fields))[0].signatures[0]

    assert signature("t" * 10**6) == signature("t" * 10**6, Alias="t") != signature("t" * 10**6 + "u")


def test_parameters():
    most = stated("Parameters of a subplan that become features")
    (row,) = read(node(Filter="+".join(map(str, range(20_000)))))
    assert [name for name in row.features if name[1:].isdecimal()] == [f"p{at}" for at in range(most)]


def test_features():
    most = stated("Features of a model")
    samples = [{"common": at, f"rare{at // 2}": 1.0} for at in range(10_000)]
    _, weights = fit(samples, [float(at) for at in range(10_000)], 0.1)
    assert (len(weights), "common" in weights) == (most, True)


def test_a_feedback_file():
    most, path = stated("A feedback file"), Path("f.json")
    message = f"over the limit of {most >> 20} MiB$"
    path.write_text('{"format": 1}'.ljust(most))
    with pytest.raises(LearnerError, match=f"was not changed, since it would be {message}"):
        feedback_file.update(path, lambda old: replace(old, disabled=Switches(jobs=frozenset({"a" * most}))))
    assert feedback_file.load(path) == Feedback()
    with pytest.raises(LearnerError, match=message):
        feedback_file.load(vast_file(path))
    path.write_text('{"format": 1, "more": ' + "[" * 10**6)
    with pytest.raises(LearnerError, match="is not a feedback file"):
        feedback_file.load(path)
