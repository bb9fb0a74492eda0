"""Crashes lose no commit, and what cannot be read is named."""

import itertools
import json
import os
import shutil
import zlib
from pathlib import Path

import pytest

from retroscope.blockstore.compaction import compact
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from tests.support.stored import commit_writes, stored_writes
from tests.support.stores import Clock, counting, files_of, flip_byte, reader_of, scanned, small_store


@pytest.fixture
def store(tmp_path):
    """Three commits of two writes each."""
    store = small_store(tmp_path / "store")
    for start in (0, 2, 4):
        commit_writes(store, counting([start, start + 1]))
    return store


def times_and_damage(store):
    reader = reader_of(Store.open(store.folder))
    return [row[0] for row in scanned(reader)], list(reader.damage.values())


def crashes_during(action, store, monkeypatch):
    """Return the stores that a kill would leave: before each sync and deletion, and at the end."""
    copies = []

    def copy():
        copies.append(shutil.copytree(store.folder, store.folder.with_name(f"crash-{len(copies)}")))

    with monkeypatch.context() as patch:
        for owner, name in ((os, "fsync"), (store.files, "delete")):
            step = getattr(owner, name)
            patch.setattr(owner, name, lambda argument, step=step: (copy(), step(argument)))
        action()
    copy()
    return [small_store(folder, clock=store.clock) for folder in copies]


def test_a_crash_in_a_commit_stores_all_of_it_or_none_and_a_retry_is_harmless(store, monkeypatch):
    def commit(into):
        commit_writes(into, counting(range(6, 30)), Ledger(imports=frozenset("p")))

    outcomes = []
    for crashed in crashes_during(lambda: commit(store), store, monkeypatch):
        outcomes.append(bool(crashed.snapshot().ledger.imports))
        assert stored_writes(crashed) == counting(range(30 if outcomes[-1] else 6))
        commit(crashed)
        assert stored_writes(crashed) == counting(range(30))
    assert outcomes == [False] * 7 + [True] * 2


@pytest.mark.parametrize("keep_from", [None, 3])
def test_a_crash_in_a_compaction_loses_nothing_and_the_next_one_finishes(store, monkeypatch, keep_from):
    crashes = crashes_during(lambda: compact(store, keep_from=keep_from, grace_ns=0), store, monkeypatch)
    assert len(crashes) > 8
    for crashed in crashes:
        assert stored_writes(crashed) == counting(range(2 if crashed.snapshot().ledger.horizon else 0, 6))
        compact(crashed, keep_from=keep_from, grace_ns=0)
        assert stored_writes(crashed) == counting(range(2 if keep_from else 0, 6))
        assert len([name for name in files_of(crashed, "manifests") if name.endswith(".json")]) == 1


def test_each_file_is_synced_before_it_is_named_and_blocks_before_their_manifest(store, monkeypatch):
    steps = []
    rename = Path.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", lambda draft, path: (steps.append(path), rename(draft, path)))
    commit_writes(store, counting([9]))
    paths = [store.folder / folder / files_of(store, folder)[-1] for folder in ("blocks", "manifests")]
    synced = [step for path in paths for step in (path.stat().st_ino, path, path.parent.stat().st_ino)]
    assert steps == [*synced, store.folder / "latest"]


def test_a_full_disk_fails_the_commit_and_leaves_no_draft(store, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    before = files_of(store, "blocks")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        commit_writes(store, counting([9]))
    assert (files_of(store, "blocks"), stored_writes(store)) == (before, counting(range(6)))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (Path.unlink, "the file is missing"),
        (lambda path: flip_byte(path, 10), "its checksum does not match"),
        (lambda path: flip_byte(path, -10), "its checksum does not match"),
        (lambda path: os.truncate(path, path.stat().st_size - 1), "the file is cut short"),
        (lambda path: os.truncate(path, 0), "the file is cut short"),
    ],
)
def test_a_damaged_block_is_named_and_the_rest_is_read(store, spoil, reason):
    block = store.snapshot().blocks[1]
    spoil(store.folder / block.path)
    times, (damage,) = times_and_damage(store)
    assert (times, damage.path, damage.first, damage.last, damage.reason) == ([0, 1, 4, 5], block.path, 2, 3, reason)


def test_no_flipped_bit_goes_unnoticed(store):
    block = store.snapshot().blocks[1]
    for at in range(len("PAR1"), block.size, 23):
        flip_byte(store.folder / block.path, at)
        assert times_and_damage(store)[1]
        flip_byte(store.folder / block.path, at)


@pytest.mark.parametrize("keep_from", [None, 5])
def test_compaction_leaves_a_damaged_block_in_force_and_drops_no_history(store, keep_from):
    block = store.snapshot().blocks[1]
    flip_byte(store.folder / block.path, 10)
    done = compact(small_store(store.folder, clock=store.clock), keep_from=keep_from, grace_ns=0)
    assert [damage.path for damage in done.damage] == [block.path]
    assert times_and_damage(store) == ([0, 1, 4, 5], list(done.damage))
    flip_byte(store.folder / block.path, 10)
    assert (stored_writes(store), store.snapshot().ledger.horizon) == (counting(range(6)), None)


def test_a_damaged_manifest_is_named_and_its_blocks_outlast_compaction(store):
    name = files_of(store, "manifests")[1]
    flip_byte(store.folder / "manifests" / name, 30)
    reopened = small_store(store.folder, clock=store.clock)
    store.clock.now += 10**15
    compact(reopened, grace_ns=0)
    assert (reopened.snapshot().damaged, stored_writes(reopened)) == ((name,), counting([0, 1, 4, 5]))
    flip_byte(store.folder / "manifests" / name, 30)
    assert (reopened.snapshot().damaged, stored_writes(reopened)) == ((), counting(range(6)))


def test_a_manifest_missing_from_a_view_is_named(store):
    view = store.snapshot().manifests
    store.files.delete(f"manifests/{view[1]}")
    with pytest.raises(StoreError, match=view[1]):
        Store.open(store.folder).snapshot(view)


def test_a_manifest_deleted_after_it_was_listed_makes_the_reader_list_again(store, monkeypatch):
    listings = itertools.chain([files_of(store, "manifests")], iter(lambda: files_of(store, "manifests"), None))
    compact(store, grace_ns=0)
    reader = Store.open(store.folder)
    monkeypatch.setattr(reader.files, "names", lambda folder: next(listings))
    assert stored_writes(reader) == counting(range(6))


def publish_by_hand(store, content):
    data = json.dumps(content).encode()
    name = f"{store.clock():019d}-0-{zlib.crc32(data):08x}.json"
    store.files.publish(f"manifests/{name}", data)
    return name


@pytest.mark.parametrize("content", [{"format": 1, "blocks": "none"}, {"blocks": []}])
def test_a_manifest_of_the_wrong_shape_is_damaged(store, content):
    name = publish_by_hand(store, content)
    assert (store.snapshot().damaged, stored_writes(store)) == ((name,), counting(range(6)))


def test_a_block_that_is_not_parquet_is_damaged(store):
    manifest = json.loads(store.files.read(f"manifests/{files_of(store, 'manifests')[0]}"))
    manifest["blocks"][0] |= {"name": "other", "footer": [0, 20, zlib.crc32(bytes(20))]}
    store.files.publish("blocks/other", bytes(20))
    publish_by_hand(store, manifest)
    assert [damage.path for damage in times_and_damage(store)[1]] == ["blocks/other"]


def test_a_strangers_files_are_ignored(store):
    for name in (".DS_Store", "notes.json", f"{files_of(store, 'manifests')[0]}.1234.tmp"):
        (store.folder / "manifests" / name).touch()
    assert (store.snapshot().damaged, stored_writes(store)) == ((), counting(range(6)))


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("then", ["nothing", "a commit", "compactions"])
def test_a_deleted_manifest_is_missed_until_it_is_put_back(tmp_path, place, then):
    clock = Clock()
    for time in range(3):
        commit_writes(small_store(tmp_path, clock=clock), counting([time]))
    store = small_store(tmp_path, clock=clock)
    path = tmp_path / "manifests" / files_of(store, "manifests")[place]
    data = path.read_bytes()
    path.unlink()
    for _ in range({"nothing": 0, "a commit": 1, "compactions": 3}[then]):
        commit_writes(store, counting([9]))
        clock.now += 10**15
        then == "compactions" and compact(store, keep_from=9, grace_ns=0)
    assert small_store(tmp_path).snapshot().missing == (path.name,)
    path.write_bytes(data)
    assert (store.snapshot().missing, stored_writes(store)[:3]) == ((), counting(range(3)))


def test_a_manifest_that_is_swept_while_a_commit_names_it_is_not_missed(store, monkeypatch):
    other, write_file = Store.open(store.folder, clock=store.clock), store.files.publish

    def overtaken(name, data):
        for time in (7, 8) if name.startswith("manifests/") else ():
            commit_writes(other, counting([time]))
            compact(other, grace_ns=0)
        write_file(name, data)

    monkeypatch.setattr(store.files, "publish", overtaken)
    commit_writes(store, counting([6]))
    assert (other.snapshot().missing, stored_writes(other)) == ((), counting(range(9)))


def test_a_newer_format_is_refused(store):
    publish_by_hand(store, {"format": 3, "blocks": "of another shape"})
    with pytest.raises(StoreError, match=r"format version 3.*upgrade"):
        store.snapshot()
    (store.folder / "format.json").write_text('{"format": 4}')
    with pytest.raises(StoreError, match=r"format version 4.*upgrade"):
        Store.open(store.folder, create=True)
    (store.folder / "format.json").write_text("")
    with pytest.raises(StoreError, match="format version cannot be read"):
        Store.open(store.folder)
