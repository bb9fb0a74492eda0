import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import retrolog
from retrolog.frame import Column, enclose
from retrolog.spool import ABANDONED_AFTER_S
from retrolog.values import pack
from retroscope.blockstore.store import Store
from retroscope.ingest.core import NewerFrameError
from retroscope.ingest.spool import Spool
from tests.support.client import drained, gaps, runs, values
from tests.support.frames import RUN, frame, int64s

OTHER = "f" * 16


@pytest.fixture
def store(tmp_path):
    (tmp_path / "spool").mkdir()
    return Store.open(tmp_path)


def append(store, data, *, run=RUN, number=0, age_s=0):
    path = store.folder / "spool" / f"{run}-{number:010}.frames"
    with path.open("ab") as file:
        file.write(data)
    os.utime(path, (time.time() - age_s,) * 2)
    return path


def set_aside(store):
    return [path.read_bytes() for path in sorted(store.folder.glob("set-aside/*"))]


def causes(store):
    return [gap.cause for gap in gaps(store)]


def test_a_segment_is_followed_as_it_grows_and_deleted_after_the_goodbye(store):
    spool = Spool(store)
    path = append(store, frame(0) + frame(1))
    assert (spool.drain(), spool.drain(), Spool(store).drain()) == (2, 0, 0)
    assert len(store.snapshot().manifests) == 1
    append(store, frame(2, goodbye=True))
    assert spool.drain() == 1
    assert (values(store, "x"), gaps(store), path.exists()) == ([0, 1, 2], [], False)


def test_a_frame_that_arrives_byte_by_byte_is_waited_for(store):
    spool = Spool(store)
    counts = []
    for byte in frame(0) + frame(1):
        append(store, bytes([byte]))
        counts.append(spool.drain())
    assert [at + 1 for at, count in enumerate(counts) if count] == [len(frame(0)), len(counts)]
    assert (values(store, "x"), set_aside(store), causes(store)) == ([0, 1], [], ["pending"])


@pytest.mark.parametrize("kept_bytes", [1, 19, 20, 60, -1])
def test_a_torn_last_frame_loses_only_itself(store, kept_bytes):
    torn = frame(2)[:kept_bytes]
    path = append(store, frame(0) + frame(1) + torn, age_s=11)
    assert Spool(store).drain() == 2
    assert [(gap.cause, gap.start) for gap in gaps(store)] == [("silent", 301)]
    append(store, b"", age_s=ABANDONED_AFTER_S + 1)
    Spool(store).drain()
    assert (values(store, "x"), set_aside(store), path.exists()) == ([0, 1], [torn], False)


@pytest.mark.parametrize(
    "damaged",
    [
        frame(1)[:50],
        b"?" + frame(1)[1:],
        frame(1)[:9] + b"?" + frame(1)[10:],
        frame(1)[:-1] + b"?",
        frame(1, run=OTHER),
    ],
    ids=["torn", "magic", "size", "body", "another run's"],
)
def test_a_damaged_frame_is_set_aside_and_shows_as_a_gap(store, damaged):
    append(store, frame(0) + damaged + frame(2, goodbye=True))
    assert Spool(store).drain() == 2
    assert (values(store, "x"), set_aside(store), causes(store)) == ([0, 2], [damaged], ["frames"])


@pytest.mark.parametrize(
    "data", [b"not a frame, nor the start of one", frame(0)[:30], b""], ids=["junk", "torn", "empty"]
)
@pytest.mark.parametrize("age_s", [0, ABANDONED_AFTER_S + 1])
def test_a_run_of_which_nothing_can_be_read_is_a_gap_at_once(store, data, age_s):
    append(store, data, age_s=age_s)
    Spool(store).drain()
    assert [(gap.cause, gap.source) for gap in gaps(store)] == [("unheard", RUN)]


def test_a_segment_that_was_only_just_made_is_no_gap_once_its_frame_is_there(store):
    spool = Spool(store)
    for data, expected in (b"", ["unheard"]), (frame(0, goodbye=True), []):
        append(store, data)
        spool.drain()
        assert causes(store) == expected


def test_a_torn_frame_may_name_any_log(store):
    spool = Spool(store)
    for data, logs in (frame(0), {"app"}), (frame(1)[:30], None), (frame(1)[30:], {"app"}):
        append(store, data)
        spool.drain()
        assert [gap.logs for gap in gaps(store)] == [logs]


def padded(size_bytes):
    """Return a first frame of exactly this size."""
    tries = (frame(0, logs=["app", "x" * 1000, "y" * 1000, "z" * 1000, "w" * length]) for length in range(1024))
    return next(data for data in tries if len(data) == size_bytes)


BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_bytes()
DEATHS = {
    "after a whole frame": (frame(0), BOOT_ID, []),
    "in a write, between two pages": (padded(4066) + frame(1)[:30], BOOT_ID, []),
    "with a tail that no kill leaves": (frame(0) + frame(1)[:30], BOOT_ID, ["pending"]),
    "with a damaged last frame": (frame(0) + frame(1)[:-1] + b"?", BOOT_ID, ["pending"]),
    "before the machine restarted": (frame(0), b"another boot", ["pending"]),
    "with its lock file deleted": (frame(0), None, ["pending"]),
}


@pytest.mark.parametrize(("data", "lock", "expected"), DEATHS.values(), ids=DEATHS)
@pytest.mark.parametrize("was_read", [False, True])
def test_a_durable_run_dies(store, data, lock, expected, was_read):
    append(store, data)
    spool = Spool(store)
    was_read and spool.drain()
    lock and (store.folder / "spool" / f"{RUN}.lock").write_bytes(lock)
    spool.drain()
    assert (values(store, "x"), causes(store)) == ([0], expected)
    assert expected or not list((store.folder / "spool").iterdir())


def test_a_lock_whose_segment_was_deleted_is_a_gap(store):
    (store.folder / "spool" / f"{RUN}.lock").write_bytes(BOOT_ID)
    Spool(store).drain()
    assert causes(store) == ["unheard"]


def test_a_run_that_begins_during_a_drain_is_stored_with_the_goodbye_that_followed_it(store, monkeypatch):
    append(store, frame(0))
    snapshot = store.snapshot

    def replace_the_run():
        monkeypatch.undo()
        append(store, frame(0, run=OTHER), run=OTHER)
        append(store, frame(1, goodbye=True))
        return snapshot()

    monkeypatch.setattr(store, "snapshot", replace_the_run)
    Spool(store).drain()
    assert (len(store.snapshot().manifests), sorted(run.closed for run in runs(store))) == (1, [False, True])


def test_a_frame_after_a_proof_of_death_undoes_it(store):
    append(store, frame(0))
    (store.folder / "spool" / f"{RUN}.lock").write_bytes(BOOT_ID)
    Spool(store).drain()
    append(store, frame(1), number=1)
    Spool(store).drain()
    assert causes(store) == ["pending"]


def test_a_run_was_last_heard_when_its_segment_was_written(store):
    path = append(store, frame(0), age_s=60)
    Spool(store).drain()
    assert (runs(store)[0].heard_at, causes(store)) == (path.stat().st_mtime_ns, ["silent"])
    append(store, frame(1))
    Spool(store).drain()
    assert causes(store) == ["pending"]


def test_a_newer_segment_is_kept_and_named_once_the_others_are_stored(store):
    newer = append(store, enclose(b"from the future", version=3), age_s=ABANDONED_AFTER_S + 1)
    append(store, frame(0, run=OTHER), run=OTHER)
    spool = Spool(store)
    for _ in range(2):
        with pytest.raises(NewerFrameError, match=f"{newer.name}.*upgrade"):
            spool.drain()
    assert (values(store, "x"), newer.exists(), set_aside(store)) == ([0], True, [])


def test_a_value_that_looks_like_a_newer_frame_is_only_a_value(store):
    value = enclose(b"", version=3)
    data = frame(0, columns=[Column("app", "x", "packed", int64s(150), packed=[pack(value)])], goodbye=True)
    spool = Spool(store)
    for part in data[:-1], data[-1:]:
        append(store, part)
        spool.drain()
    assert values(store, "x") == [value]


def test_a_segment_that_cannot_be_opened_does_not_hold_up_the_others(store):
    (store.folder / "spool" / f"{RUN}-0000000000.frames").mkdir()
    (store.folder / "spool" / "notes.txt").write_text("not ours")
    append(store, frame(0, run=OTHER), run=OTHER)
    with pytest.raises(IsADirectoryError):
        Spool(store).drain()
    assert values(store, "x") == [0]


def test_a_failed_commit_loses_nothing(store):
    path = append(store, frame(0, goodbye=True))
    spool = Spool(store)
    (store.folder / "blocks").touch()
    with pytest.raises(FileExistsError):
        spool.drain()
    (store.folder / "blocks").unlink()
    assert path.exists() and spool.drain() == 1
    assert values(store, "x") == [0]


def test_a_segment_that_outlived_its_commit_is_a_harmless_replay(store):
    for expected in (2, 0):
        path = append(store, frame(0) + frame(1, goodbye=True))
        assert Spool(store).drain() == expected
    assert (values(store, "x"), path.exists()) == ([0, 1], False)


def test_several_readers_follow_a_writer_across_segments(tmp_path):
    def follow():
        spool = Spool(Store.open(tmp_path))
        for _ in range(12):
            in_step.wait()
            spool.drain()

    in_step = threading.Barrier(4, timeout=60)  # each round of reading starts together with a round of writing
    with retrolog.connect(tmp_path, "n1") as node, ThreadPoolExecutor() as pool:
        readers = [pool.submit(follow) for _ in range(3)]
        for number in range(60):
            if number % 5 == 0:
                in_step.wait()
            node.log("app").update(x=number, padding=f"{number:0200000}")
            node.flush()
        node.close()
        for reader in readers:
            reader.result()
    store = drained(tmp_path)
    assert (values(store, "x"), gaps(store), set_aside(store)) == (list(range(60)), [], [])
    assert not list(tmp_path.glob("spool/*.frames"))


def test_a_backlog_is_stored_in_several_commits(tmp_path):
    with retrolog.connect(tmp_path, "n1", buffer_bytes=1 << 30) as node:
        for number in range(200):
            node.log("app").update(x=number, padding="x" * 200_000)
    assert len(list(tmp_path.glob("spool/*.frames"))) > 5
    store = drained(tmp_path)
    assert (len(store.snapshot().manifests), values(store, "x"), gaps(store)) == (2, list(range(200)), [])
