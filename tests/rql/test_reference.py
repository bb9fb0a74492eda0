"""docs/rql.md says what is so."""

import re
from pathlib import Path

import pytest

from retroscope.rql.check.forms import FUNCTIONS
from retroscope.rql.check.query import check
from tests.support.cases import writes_of
from tests.support.catalog import refusal
from tests.support.naive import catalog_of, evaluate

PAGE = (Path(__file__).parents[2] / "docs" / "rql.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("text", re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL))
def test_each_example_finds_something_in_the_sample_traces(text):
    writes = [write for trace in ("setd.jsonl", "raft.jsonl", "znodes.jsonl") for write in writes_of(trace)]
    assert evaluate(check(text, catalog_of(writes), now=0), writes)["rows"]


def test_every_function_is_described():
    assert set(FUNCTIONS) <= {word.upper() for word in re.findall(r"`(\w+)[(`]", PAGE)}


def test_the_error_is_shown_as_it_prints():
    assert str(refusal("SELECT vr1 FROM sted")) in PAGE
