"""The RQL cases keep their answers when the events come through Kafka, and when the store is on S3."""

import itertools
import json
import secrets
import struct

import pytest

from retrolog.frame import Column, Frame, encode_frame
from retrolog.values import pack
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.store import Store
from tests.support.cases import CASES, TRACES, writes_of
from tests.support.cluster import Counting, IngestProcess, check, finish, numbers, produce, wait_until_drained
from tests.support.command_line import run
from tests.support.servers import wait_for

NUMBERS = {bool: "<?", int: "<q", float: "<d"}


def column_of(write):
    time, _, log, variable, key, value = write[:6]
    if value is None:
        kind, values = "unset", {}
    elif type(value) in NUMBERS:
        kind, values = type(value).__name__, {"numbers": struct.pack(NUMBERS[type(value)], value)}
    elif isinstance(value, str):
        kind, values = "text", {"texts": [value]}
    else:
        kind, values = "packed", {"packed": [pack(value)]}
    return Column(log, variable, kind, struct.pack("<q", time), keys=[] if key is None else [key], **values)


def frames_of(writes):
    """Make one run of a node's writes, with a frame for each step. A client would stamp them with its own clock."""
    run_id, started, since = secrets.token_hex(8), writes[0].time, writes[0].time - 1
    for sequence, (time, step) in enumerate(itertools.groupby(writes, lambda write: write.time)):
        place = sequence, started, since, time
        columns = [column_of(write) for write in step]
        yield encode_frame(
            Frame(writes[0].node, run_id, *place, [writes[0].log], columns, goodbye=time == writes[-1].time)
        )
        since = time


@pytest.fixture(scope="module")
def topic(kafka):
    url = kafka.create_topic(3)
    for trace in TRACES:
        writes = sorted(writes_of(trace), key=lambda write: (write.node, write.time))
        for number, (_, of_node) in enumerate(itertools.groupby(writes, lambda write: write.node)):
            produce(url, frames_of(list(of_node)), number % 3)
    return url


@pytest.fixture(scope="module", params=["folder", "s3"])
def filled(request, topic, tmp_path_factory):
    place = request.getfixturevalue("s3").url() if request.param == "s3" else str(tmp_path_factory.mktemp("store"))
    assert finish(topic, place).counters.poison == 0
    return place


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(filled, case):
    answer = json.loads(run("query", "--store", filled, "--format=json", case["query"]).out)
    expected = {name: case[name] for name in ("rows", "cuts_examined", "cuts_matched")}
    assert answer == {**expected, "complete": True, "warnings": []}


def test_the_commands_need_no_disk(kafka, s3):
    url, store = kafka.url(), s3.url()
    with IngestProcess(url, store, "--partitions=2") as ingest:
        ingest.wait_until_it_says("reading 2")
        with Counting(url) as clients:
            wait_for(lambda: numbers(store), "events to be stored")
        wait_until_drained(store)
        assert ingest.terminate() == 0
    with IngestProcess(url, store, "--finish") as ingest:
        assert ingest.process.wait(60) == 0
    compact(Store.open(store), grace_ns=0)
    assert len(Store.open(store).files.names("blocks")) == 1
    clients.assert_stored_once(store)
    status, answer = check(store, "SELECT n FROM count WHEN EXISTS v IN n : (v < 0)")
    assert (status, answer["complete"]) == (0, True)
    assert answer["cuts_examined"] >= clients.written


def test_a_wrong_key_for_s3_fails_clearly_and_is_not_shown(kafka, s3):
    with IngestProcess(kafka.url(), s3.url(secret_key="mistyped")) as ingest:
        assert ingest.process.wait(60) == 2
        assert "error: cannot open the store" in ingest.output
        assert "mistyped" not in ingest.output
