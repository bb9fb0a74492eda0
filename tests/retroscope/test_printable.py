"""Users' text on a terminal reads as written, and cannot steer the terminal."""

import pytest

from retroscope.blockstore.store import Store
from tests.support.command_line import run
from tests.support.stored import commit_writes
from tests.support.stores import write
from tests.support.texts import AS_WRITTEN, SPELLED_OUT


def table_of(folder, text):
    commit_writes(Store.open(folder, create=True), [write(1, text)])
    return run("query", "--store", folder, "SELECT x FROM log").out


@pytest.mark.parametrize("text", AS_WRITTEN)
def test_spaces_joined_emoji_and_joiners_in_words_read_as_written(tmp_path, text):
    assert table_of(tmp_path, text).splitlines()[-1].endswith(f" {text}")


@pytest.mark.parametrize(("text", "code"), SPELLED_OUT)
def test_other_invisible_characters_are_spelled_out(tmp_path, text, code):
    row = table_of(tmp_path, text).splitlines()[-1]
    assert code in row and row.replace("\u200c", "", 1).isprintable()
