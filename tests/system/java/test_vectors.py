"""The Python client's half of the shared vectors. Maven runs the Java client's."""

import pytest

from retrolog.frame import decode_frame
from retrolog.tokens import parse_token
from retrolog.values import pack_within_limits
from retroscope.ingest.checks import check_content
from tests.support.vectors import cases, frames_of, value_of


def test_tokens():
    for case in cases("tokens"):
        assert parse_token(case["text"]) == ((case["stamp"], case["run"]) if "run" in case else None)


def test_values():
    for case in cases("values"):
        if "size" in case:
            packed = pack_within_limits(value_of(case["value"]))
            assert (len(packed), packed.hex()[: len(case["start"])]) == (case["size"], case["start"])
        else:
            with pytest.raises(ValueError, match=r"at most|must fit"):
                pack_within_limits(value_of(case["value"]))


@pytest.mark.parametrize("case", cases("runs"), ids=lambda case: case["name"])
def test_frames(case):
    frames = frames_of(case["steps"])
    assert [frame.hex() for frame in frames] == case["frames"]
    for frame in frames:
        check_content(decode_frame(frame))
