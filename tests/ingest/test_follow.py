"""Following files, by turns that the test takes, under a clock that it sets."""

import gzip
import itertools
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import time

import pytest

import retroscope
from retroscope.blockstore import coverage, vouching
from retroscope.blockstore.compaction import is_crowded
from retroscope.blockstore.store import Store
from retroscope.ingest.follow.follower import LAG_NS, Follower
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Monitor
from retroscope.workers.control import Control
from tests.support.command_line import COMMAND, run
from tests.support.importing import T0
from tests.support.servers import wait_for
from tests.support.stored import stored_writes

S = 10**9
TEXT = {"patterns": [r"^(?P<time>\d+) x=(?P<x>\S+)"], "node_name": "n1"}


class Following:
    def __init__(self, folder):
        self.folder, self.now, self.notes, self.follower = folder, T0, [], None
        self.store = Store.open(folder / "store", create=True, clock=lambda: self.now)
        self.path = folder / "a.log"

    def start(self, *others, **options):
        self.stop()
        self.path.touch() if not self.path.exists() else None
        self.options = options or getattr(self, "options", TEXT)
        paths = [self.path, *others]
        self.follower = Follower(
            self.store, paths, ImportOptions(**self.options), lambda _, note: self.notes.append(note)
        )

    def stop(self):
        if self.follower:
            self.follower.close()
            self.follower = None

    def write(self, text, path=None):
        """Append, at the test's own time."""
        with (path or self.path).open("a") as file:
            file.write(text)
        self.touch(path or self.path)

    def touch(self, path):
        self.now += 1000
        os.utime(path, ns=(self.now, self.now))

    def log(self, *values, path=None):
        self.write("".join(f"{self.now // S} x={value}\n" for value in values), path)

    def turn(self, seconds=1):
        self.now += seconds * S
        while self.follower.turn():
            pass

    def _shift(self):
        for number, suffix in itertools.product(range(8, 0, -1), ["", ".gz"]):
            if (older := self.folder / f"a.log.{number}{suffix}").exists():
                older.rename(self.folder / f"a.log.{number + 1}{suffix}")
        return self.folder / "a.log.1"

    def rename(self):
        self.path.rename(self._shift())
        self.write("")

    def copy(self):
        self.touch(shutil.copy(self.path, self._shift()))

    def truncate(self):
        os.truncate(self.path, 0)
        self.touch(self.path)

    def copytruncate(self):
        self.copy()
        self.truncate()

    def compress(self, name):
        plain, packed = self.folder / name, self.folder / f"{name}.gz"
        packed.write_bytes(gzip.compress(plain.read_bytes()))
        shutil.copystat(plain, packed)
        plain.unlink()

    @property
    def values(self):
        writes = stored_writes(self.store)
        assert len({write[:5] for write in writes}) == len(writes)
        return [write[-1] for write in writes]

    @property
    def watermark(self):
        return coverage.watermark(self.store.snapshot().ledger, now=self.now)

    @property
    def losses(self):
        return [(gap.cause, gap.node) for gap in self.store.snapshot().ledger.gaps if gap.lingers]

    def monitor(self, query="SELECT x FROM a WHEN MAX(x) > 5"):
        monitor = Monitor(Definition("high", query), self.store, Control(), None)

        def look():
            monitor.advance(self.store.snapshot(), self.now)
            return monitor.status

        look()
        return look


@pytest.fixture
def following(tmp_path):
    following = Following(tmp_path)
    yield following
    following.stop()


@pytest.fixture
def running(following):
    """It has stored x=1."""
    following.start()
    following.log(1)
    following.turn()
    return following


def test_time_passes_while_the_log_is_quiet(running):
    look = running.monitor()
    running.turn(60)
    assert running.watermark == running.now - LAG_NS
    assert (look().complete, look().episodes) == (True, 0)
    assert len(running.store.snapshot().ledger.runs) == 1


def test_a_late_line_revises_a_monitor(running):
    look = running.monitor()
    running.turn(10)
    assert look().episodes == 0
    running.write(f"{T0 // S + 3} x=9\n{T0 // S + 4} x=1\n")
    running.turn()
    assert look().episodes == 1


def test_a_follower_that_is_gone_leaves_doubt_until_it_is_back(running):
    look = running.monitor("SELECT x FROM a WHEN MAX(x) > 5 AT LIVE NODES")
    running.stop()
    running.log(9, 1)
    running.now += 3600 * S
    assert not look().complete
    assert "its follower is behind or not running" in str(look().warnings)
    running.start()
    running.turn()
    assert running.values == [1, 9, 1]
    assert (look().complete, look().episodes) == (True, 1)


def test_a_follower_that_is_behind_vouches_only_for_what_it_has_read(following, monkeypatch):
    monkeypatch.setattr("retroscope.ingest.follow.tail.PIECE_BYTES", 40)
    following.write("".join(f"{T0 // S - 100 + at} x={at}\n" for at in range(9)))
    following.start()
    assert following.follower.turn()
    assert following.values == [0, 1]
    assert following.watermark == T0 - 99 * S - 1


def test_a_file_that_is_not_yet_read_holds_the_watermark(following):
    following.log(1)
    following.write(f"{T0 // S} x=", other := following.folder / "b.log")
    following.start(other, patterns=TEXT["patterns"], node_from_file=True, log="a")
    following.turn(5)
    assert following.watermark < T0


def test_a_half_written_line_waits(running):
    before = running.watermark
    running.write(f"{running.now // S} x=1")
    running.turn(5)
    assert (running.values, running.watermark) == ([1], before)
    running.write("2\n")
    running.turn()
    assert (running.values, running.watermark) == ([1, 12], running.now - LAG_NS)


def test_a_missing_file_holds_the_watermark(running):
    before = running.watermark
    running.path.rename(running.folder / "elsewhere")
    running.turn(5)
    assert running.watermark == before


def test_rows_of_one_time_keep_their_order_across_turns_and_restarts(following):
    for values in [5, 4], [3], [9, 2, 8]:
        following.start()
        following.log(*values)
        following.turn(0)
    following.write(f"{T0 // S + 1} x=7\n{T0 // S + 1} x=6\n{T0 // S} x=1\n")
    following.turn()
    assert following.values == [5, 4, 3, 9, 2, 8, 1, 7, 6]


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_no_mix_of_rotations_and_restarts_loses_or_doubles_a_line(following, seed, has_header, monkeypatch):
    chance, count, rotations = random.Random(seed), itertools.count(), 0
    copies = seed % 2  # and archives, which leave a gap even where no line is lost
    monkeypatch.setattr("retroscope.ingest.follow.tail.PIECE_BYTES", chance.choice([40, 1 << 22]))
    header = "time,x\n" * has_header
    following.write(header)
    following.start(**({"node_name": "n1"} if has_header else TEXT))
    for _ in range(30):
        match chance.choice(["log"] * 3 + ["turn"] * 2 + ["rotate"] * 2 + ["stop"]):
            case "log":
                following.write(f"{following.now // S}{',' if has_header else ' x='}{next(count)}\n")
            case "turn":
                following.start() if following.follower is None else None
                following.turn(chance.choice([0, 1]))
            case "rotate" if (rotations := rotations + 1) < 9:
                chance.choice([following.rename, following.copytruncate if copies else following.rename])()
                following.compress("a.log.1") if copies and chance.random() < 0.3 else None
                following.write(header) if has_header else None
            case "stop":
                following.stop()
    following.start()
    following.turn()
    assert following.values == list(range(next(count)))
    assert copies or following.losses == []


@pytest.mark.parametrize("is_compressed", [False, True])
def test_it_begins_with_the_oldest_rotation(following, is_compressed):
    for value in 1, 2:
        following.log(value)
        following.rename()
        following.compress("a.log.1") if is_compressed else None
    following.log(3)
    following.copy()  # which adds no line
    following.start()
    following.turn()
    assert (following.values, following.store.snapshot().ledger.gaps) == ([1, 2, 3], ())


def test_a_renamed_file_is_read_until_its_writer_moves_on(running):
    running.rename()
    running.turn()
    running.log(2, path=running.folder / "a.log.1")
    running.log(3)
    running.turn()
    assert (running.values, running.losses) == ([1, 2, 3], [])
    running.log(4, path=running.folder / "a.log.1")
    running.turn()
    assert running.losses == [("rotated", "n1")]


@pytest.mark.parametrize("header", ["", "time,x\n"])
def test_a_file_with_no_row_yet_is_truncated_and_then_renamed(following, header):
    following.write(header)
    following.start(**({"node_name": "n1"} if header else TEXT))
    following.turn()
    for value, rotate in (1, following.copytruncate), (2, following.rename), (3, following.turn):
        following.write(f"{T0 // S}{',' if header else ' x='}{value}\n")
        rotate()
        following.write(header)
    assert (following.values, following.losses) == ([1, 2, 3], [("rotated", "n1")])  # by the copy


def test_a_file_that_is_compressed_while_it_is_open_is_read_to_its_end(running):
    running.log(2)
    running.rename()
    running.compress("a.log.1")
    running.log(3)
    running.turn()
    assert (running.values, running.losses) == ([1, 2, 3], [])


def test_a_copy_is_not_read_before_the_truncation_and_the_moment_between_is_a_gap(running):
    running.log(2)
    running.copy()
    running.turn(0)
    lost_at = running.now
    running.truncate()
    running.write("\0" * 30)  # as a writer that keeps its offset leaves it
    running.log(3)
    running.turn()
    (gap,) = running.store.snapshot().ledger.gaps
    assert (running.values, gap.cause, gap.lingers) == ([1, 2, 3], "rotated", True)
    assert gap.start < lost_at < gap.end


def _truncated(following):
    following.truncate()


def _copied_too_early(following):
    following.truncate()
    following.write("a line that was in no file of this follower\n")
    following.copytruncate()


def _deleted_while_stopped(following):
    following.stop()
    following.path.unlink()


def _second_rotation_unreadable(following):
    following.rename()
    following.log(9)
    following.rename()
    (following.folder / "a.log.1").rename(following.folder / "a.log.1.xz")


def _second_rotation_deleted(following):
    following.path.unlink()
    following.log(9)
    following.path.unlink()


def _torn(following):
    following.write(f"{following.now // S} x=")
    following.rename()


@pytest.mark.parametrize(
    "lose",
    [
        _truncated,
        _copied_too_early,
        _deleted_while_stopped,
        _second_rotation_unreadable,
        _second_rotation_deleted,
        _torn,
    ],
)
def test_lines_that_may_be_gone_leave_doubt_until_the_variable_is_written(running, lose):
    look = running.monitor("SELECT x FROM a WHEN MAX(x) > 5 AT LIVE NODES")
    lose(running)
    running.write("a line that is longer than the first, and matches no pattern\n")
    running.start() if running.follower is None else None
    for _ in range(3):
        running.turn(40)
        assert not look().complete
    assert "was truncated or rotated" in str(look().warnings)
    running.log(2)
    for _ in range(8):
        running.turn(10)
        status = look()
    assert status.complete
    assert running.values == [1, 2]


def test_lost_lines_that_name_their_nodes_may_have_named_a_new_one(following):
    following.write(json.dumps({"time": T0, "node": "n1", "x": 1}) + "\n")
    following.start(log="a")
    following.turn()
    following.truncate()
    following.turn()
    assert set(following.losses) == {("rotated", "n1"), ("rotated", None)}


def test_the_cures_that_the_warnings_name_end_the_doubt_about_keys(following):
    following.now = time.time_ns() - 60 * S  # the commands have the real clock
    following.write(json.dumps({"time": following.now, "node": "n1", "key": "k", "x": 1}) + "\n")
    following.start(log="a")
    following.turn()
    following.truncate()
    following.turn()
    following.follower.finish()
    folder = following.store.folder

    def warnings():
        return retroscope.open(folder).query(f"SELECT x FROM a PER KEY ON TIME {time.time_ns() // 10**6 + 1}").warnings

    names = [shlex.split(warning.partition("retroscope retire ")[2])[0] for warning in warnings()]
    assert len(names) == 2
    assert run("retire", *names, "--store", folder).status == 0
    assert not warnings()


def test_the_command_stops_cleanly_and_after_a_kill_goes_on_where_it_was(tmp_path):
    path, store = tmp_path / "a.log", Store.open(tmp_path / "S", create=True)
    command = [*COMMAND, "import", "--follow", path, "--store", store.folder, "--node-name", "n1"]
    for value, how in (1, signal.SIGKILL), (2, signal.SIGTERM):
        with path.open("a") as file:
            print(json.dumps({"time": T0, "x": value}), file=file)
        with subprocess.Popen(command) as process:
            try:
                wait_for(lambda count=value: len(stored_writes(store)) >= count, "the line")
            finally:
                process.send_signal(how)
    assert process.returncode == 0
    assert [write[-1] for write in stored_writes(store)] == [1, 2]


def test_text_stays_text_also_after_a_restart(following):
    for value in "a1", "12", "true":
        following.start()
        following.log(value)
        following.turn()
    assert following.values == ["a1", "12", "true"]


def test_a_word_after_numbers_stops_it_and_nothing_past_it_is_vouched_for(running):
    running.log(2.5)
    running.turn()
    before = running.watermark
    running.log("many")
    with pytest.raises(BadInput, match=r"a\.log, line 3: .*'x'.*--type"):
        running.turn()
    assert (running.values, running.watermark) == ([1, 2.5], before)


def test_json_lines_need_not_have_every_field_in_each_turn(following):
    following.path.write_text("")
    following.start(variables={"x": "state.x", "y": "y"}, key="shard")
    for row in {"state": {"x": 1}}, {}, {"y": "b", "shard": 7}, {"state": {"x": "one"}}:
        following.write(json.dumps({"time": following.now, "node": "n1"} | row) + "\n")
        following.turn()
    assert [write[3:] for write in stored_writes(following.store)] == [
        ("x", None, 1),
        ("y", "7", "b"),
        ("x", None, "one"),
    ]
    assert any("'x' is text" in note for note in following.notes)


def test_a_bad_line_is_named_and_can_be_skipped_for_a_gap(following):
    row = json.dumps({"time": T0, "node": "n1", "x": 1}) + "\n"
    following.write(row * 2)
    following.start(log="a")
    following.turn()
    following.write("panic: out of memory\n")
    with pytest.raises(BadInput, match=r"a\.log, line 3: "):
        following.turn()
    following.start(log="a", skip_bad_lines=True)
    following.turn()
    following.write('{"time": "never", "node": "n1", "x": 9}\n')
    following.turn()
    assert following.values == [1, 1]
    assert following.losses
    assert following.watermark == following.now - LAG_NS


def test_a_quoted_cell_waits_for_its_end(following):
    following.write(f'time,node,x\n{T0},n1,a\n{T0},n1,"b\n')
    following.start(log="a")
    following.turn()
    following.write('c"\n')
    following.turn()
    assert following.values == ["a", "b\nc"]


def test_the_year_rolls_over_across_a_restart(following):
    for line in "Dec 31 23:59:59 x=1\n", "Jan  1 00:00:00 x=2\n":
        following.start(patterns=[r"^(?P<time>.{15}) x=(?P<x>\d)"], node_name="n1", year=2025)
        following.write(line)
        following.turn()
    assert [write[0] for write in stored_writes(following.store)] == [T0 - S, T0]


def test_local_times_that_are_read_as_utc_do_not_pass_in_silence(running):
    running.write(f"{T0 // S - 3600} x=2\n")
    running.turn()
    assert any("--zone" in note for note in running.notes)
    running.write(f"{T0 // S + 3600} x=3\n")
    with pytest.raises(BadInput, match="ahead of this machine's clock"):
        running.turn()


def test_other_options_read_the_file_anew_only_if_it_gave_no_row(following):
    following.log(1)
    following.start(**TEXT | {"patterns": [r"^(?P<time>\d+) y=(?P<x>\S+)"]})
    following.turn()
    assert any("no line matches" in note for note in following.notes)
    following.start(**TEXT)
    following.turn()
    assert following.values == [1]
    with pytest.raises(BadInput, match="followed with other options"):
        following.start(**TEXT | {"node_name": "n2"})


def test_a_second_follower_stops_the_first(running):
    first, running.follower = running.follower, None
    running.start()
    with pytest.raises(BadInput, match="another follower"):
        first.turn()
    first.close()


def test_a_commit_that_fails_is_made_by_the_restart(running, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    running.log(2)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(running.store, "publish", fail)
        running.turn()
    running.start()
    running.turn()
    assert running.values == [1, 2]


def test_the_store_is_compacted_as_it_goes(running):
    for value in range(2, 41):
        running.log(value)
        running.turn()
    running.stop()
    assert not is_crowded(running.store.snapshot())
    assert running.values == list(range(1, 41))


def test_finishing_ends_all_doubt_and_a_later_follower_begins_a_new_run(running):
    running.log(2)
    running.follower.finish()
    assert vouching.gaps(running.store.snapshot().ledger, now=running.now + 3600 * S) == []
    running.now += 5 * S
    running.log(3)
    running.start()
    running.turn()
    assert running.values == [1, 2, 3]
    assert sorted(run.closed for run in running.store.snapshot().ledger.runs.values()) == [False, True]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["a.log", "a.log.1"], "a.log.1 is a rotation of a.log"),
        (["b.log"], "No such file"),
        (["-"], "regular"),
        (["a.gz"], "compressed"),
        (["a.parquet"], "JSON Lines, CSV and plain text"),
        (["a.log", "--clock", "c"], "--clock"),
        (["a.log", "--time-from-line"], "--time-from-line"),
        (["a.log", "--dry-run"], "--dry-run"),
        (["a.log", "--regex", r"(?P<time>\d+)\n(?P<node>\w+) (?P<x>.)"], "several lines"),
    ],
)
def test_what_cannot_be_followed_is_refused(tmp_path, monkeypatch, arguments, reason):
    monkeypatch.chdir(tmp_path)
    for name, content in {"a.log": b"", "a.log.1": b"", "a.gz": gzip.compress(b"{}"), "a.parquet": b"PAR1"}.items():
        (tmp_path / name).write_bytes(content)
    ran = run("import", "--follow", "--finish", "--store", "S", *arguments)
    assert (ran.status, (tmp_path / "S").exists()) == (2, False)
    assert reason in ran.err


@pytest.mark.parametrize(("types", "count"), [({}, 1), ({"x": "float"}, 0)])
def test_a_note_tells_once_that_spellings_of_a_float_become_one_value(following, types, count):
    following.start(**TEXT, types=types)
    for value in ("3.1", "3.10"):
        following.write(f"{following.now // S} x={value}\n")
        following.turn()
    assert (following.values, sum("3.10 are one value" in note for note in following.notes)) == ([3.1, 3.1], count)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ["a.log.10", "a.log.9", "a.log.2", "a.log.1", "a.log"],
        ["a-2025-12-29.log", "a-2025-12-30.log", "a-2025-12-31.log", "a.log"],
    ],
)
def test_rotations_with_one_time_of_change_are_read_in_the_order_of_their_names(following, names, restarts):
    for value, name in enumerate(names):
        following.log(value, path=following.folder / name)
    for name in names:
        os.utime(following.folder / name, ns=(T0, T0))
    following.start()
    for _ in range(2 * len(names)):
        has_more = following.follower.turn()
        following.start() if restarts else None
    assert (following.values, following.losses, has_more) == (list(range(len(names))), [], False)


@pytest.mark.parametrize("ahead_s", [0, 30])
@pytest.mark.parametrize("pieces", [["{0} x=1\n", "{0} x=2\n5 x=9\n"], ["{0} x=1\n{0} x=2\n", "5 x=9\n"]])
def test_a_row_before_a_skipped_line_does_not_end_its_gap(following, pieces, ahead_s):
    following.start(**TEXT, skip_bad_lines=True)
    for piece in pieces:
        following.write(piece.format(T0 // S + ahead_s))
        following.turn()
    (gap,) = following.store.snapshot().ledger.gaps
    assert (following.values, gap.cause, gap.lingers) == ([1, 2], "skipped", True)
    assert stored_writes(following.store)[-1][0] <= gap.end


@pytest.mark.parametrize(
    ("pieces", "values"),
    [
        (["time,x\n{0},a\n", '{0},5" disk\n{0},b\n'], ["a", '5" disk', "b"]),
        (['time,x\n{0},5" disk\n{0},"a ""b""\n', 'c"\n'], ['5" disk', 'a "b"\nc']),
        (['time,x,y\n{0},"a\nb","c\n', 'd"\n'], ["a\nb", "c\nd"]),
        (['{0} stdout F {{"x":1}}\n{0} stdout P {{"x"\n{0} stdout P :\n', "{0} stdout F 2}}\n"], [1, 2]),
        (
            [
                r'{{"log":"{{\"x\":","stream":"stdout","time":"{0}"}}' + "\n",
                r'{{"log":"2}}\n","stream":"stdout","time":"{0}"}}' + "\n",
            ],
            [2],
        ),
    ],
)
def test_a_row_of_several_lines_waits_for_its_end_and_no_other_does(following, pieces, values):
    following.start(node_name="n1")
    for piece in pieces:
        following.write(piece.format("2026-01-01T00:00:00Z"))
        following.turn()
    assert (following.values, following.losses) == (values, [])


def test_the_guess_of_the_node_holds_for_later_lines(following):
    following.write(json.dumps({"time": T0, "node": "n1", "x": 1}) + "\n")
    following.start(log="a")
    following.turn()
    following.write(json.dumps({"time": T0, "host": "db.example", "x": 2}) + "\n")
    following.start()
    with pytest.raises(BadInput, match="line 2: the row has no node in 'node'"):
        following.turn()


@pytest.mark.parametrize(("options", "option"), [({"key": "ids"}, "--key"), ({"variables": {"x": "ids"}}, "--var")])
def test_a_note_tells_of_an_option_that_names_no_field(following, options, option):
    following.start(**options)
    following.write(json.dumps({"time": T0, "node": "n1", "id": 1}) + "\n")
    following.turn()
    assert f"so far, found no field 'ids' for {option}. Did you mean 'id'?" in following.notes


@pytest.mark.parametrize(("types", "count"), [({}, 1), ({"x": "text"}, 0)])
def test_a_note_tells_once_that_numbers_after_a_word_are_text(following, types, count):
    following.start(**TEXT, types=types)
    for value in ("N/A", "12", "13"):
        following.log(value)
        following.turn()
    assert (following.values, sum("is text too" in note for note in following.notes)) == (["N/A", "12", "13"], count)
