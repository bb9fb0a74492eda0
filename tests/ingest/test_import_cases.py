"""Small files in the shapes that real systems write, each imported and queried from the command line.

In cases/cases.jsonl, `matches` is the right number of matching cuts. A file with a `refusal` is ambiguous, and may
instead be refused with that word in the message.
"""

import json
from pathlib import Path

import pytest

from tests.support.command_line import run

FOLDER = Path(__file__).parent / "cases"
CASES = [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_a_case(case, tmp_path):
    store = tmp_path / "store"
    imported = run("import", *(FOLDER / name for name in case["files"]), "--store", store, *case["flags"])
    if "refusal" in case and imported.status == 2:
        assert case["refusal"] in imported.err.replace(str(FOLDER), "")
        assert not store.exists()
        return
    assert imported.status == 0, imported.err
    answer = json.loads(run("query", "--store", store, "--format", "json", case["query"]).out)
    assert answer["cuts_matched"] == case["matches"]
    assert answer["complete"] == (case["name"] != "torn-last-line")
