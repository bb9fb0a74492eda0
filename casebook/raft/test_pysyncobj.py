"""Five bugs of PySyncObj, a Raft library. docs/casebook.md tells each one.

A case plays one schedule on a release that has the bug, and on one that does not.
"""

import pytest

from casebook.raft.cluster import commit, deliver, elect, exchange, reset, settle
from casebook.raft.invariants import QUERIES


@pytest.fixture
def judge(retroscope, report):
    def judge(bug, subject, has_bug, breaks):
        """With the bug, each invariant in `breaks` is broken. Without it, all nine hold. An incomplete answer fails."""
        if has_bug:
            for name in breaks:
                retroscope.sometimes(QUERIES[name])
        else:
            for query in QUERIES.values():
                retroscope.never(query)
        for name in breaks:
            report(bug, subject, QUERIES[name])

    return judge


@pytest.mark.parametrize(("release", "has_bug"), [("0.3.11", True), ("0.3.12", False)])
def test_a_new_leader_does_not_lower_the_commit_index(start, judge, release, has_bug):
    cluster = start(release)
    a, b, c = cluster.servers
    elect(a, b, c)
    commit("x", a, b, c)  # only a knows that x is committed
    elect(b, a, c)  # b's first message tells a of an older commit index
    settle("y", b, a, c)
    cluster.kill()

    judge("PySyncObj #166: a new leader lowers a follower's commit index", release, has_bug, ["raft_commit_fell"])


@pytest.mark.parametrize(("release", "has_bug"), [("0.3.11", True), ("0.3.12", False)])
def test_a_late_reply_does_not_lower_the_match_index(start, judge, release, has_bug):
    cluster = start(release)
    a, b, c = cluster.servers
    elect(a, b, c)
    settle("x", a, b, c)

    a.write("y")
    refuse_twice(a, b)
    deliver(b, a, 1)  # the first refusal
    a.heartbeat()  # sends y again
    a.heartbeat()  # sends nothing new
    exchange(a, b)  # the second refusal moves the next index back, and then b confirms that it has y
    a.heartbeat()  # sends y a third time
    exchange(a, b)  # b's reply to that names the entry before y
    settle("z", a, b, c)
    cluster.kill()

    broken = ["raft_match_fell", "raft_next_not_above_match"]
    judge("PySyncObj #167: a leader forgets what a follower has confirmed", release, has_bug, broken)


@pytest.mark.parametrize(("release", "has_bug"), [("0.3.11", True), ("0.3.12", False)])
def test_a_leader_commits_only_in_its_own_term(start, judge, release, has_bug):
    cluster = start(release)
    a, b, c = cluster.servers
    elect(a, b, c)
    settle("x", a, b, c)

    for value in "1234":
        a.write(value, size=20_000)  # one full batch, which a has no time to send
    c.time_out()
    deliver(c, a)  # a steps down, but does not vote for a shorter log
    elect(a, b)
    a.heartbeat()
    deliver(a, b, 1)  # the batch of a's first term, without the entry that opens its second
    deliver(b, a)
    settle("y", a, b, c)
    cluster.kill()

    judge("PySyncObj #169: a leader commits entries of an earlier term", release, has_bug, ["raft_old_term_committed"])


@pytest.mark.parametrize(("release", "has_bug"), [("0.3.15", True), ("0.3.16", False)])
def test_terms_and_votes_survive_a_crash(start, judge, tmp_path, release, has_bug):
    cluster = start(release, journals=tmp_path)
    a, b, c = cluster.servers
    elect(a, b, c)
    elect(b, a, c)
    settle("x", b, a, c)

    cluster.kill()
    cluster.start()

    elect(b, a)  # c is slow to come back
    settle("y", b, a)
    reset(b, c)
    for _ in range(2):
        c.time_out()  # if the terms began again, c's old log looks newer than the one that holds y
    exchange(c, a, b)
    elect(b, a, c)
    settle("z", b, a, c)
    cluster.kill()

    assert b.acknowledged == ["y", "z"]
    assert c.values == (["x", "z"] if has_bug else ["x", "y", "z"])
    broken = [
        "raft_term_fell",
        "raft_voted_twice",
        "raft_two_leaders",
        "raft_replicas_disagree",
        "raft_applied_entry_lost_quorum",
    ]
    judge("PySyncObj #202: a restart forgets the term and the vote", release, has_bug, broken)


@pytest.mark.parametrize(("size", "has_bug"), [(20_000, True), (2_000, False)])
@pytest.mark.parametrize("release", ["0.3.12", "0.3.17"])
def test_a_resend_loses_no_acknowledged_write(start, judge, release, size, has_bug):
    """We know of no release that fixes this. The control has the same schedule, with writes that fit in one batch."""
    cluster = start(release)
    a, b, c = cluster.servers
    elect(a, b, c)
    settle("x", a, b, c)

    for value in "12345678":  # c will hear nothing more from a
        a.write(value, size)
    refuse_twice(a, b)
    deliver(b, a, 1)  # the first refusal
    a.heartbeat()  # the first resend
    deliver(a, b)  # b has all eight, and says so
    deliver(b, a, 1)  # the second refusal
    a.heartbeat()  # the second resend
    deliver(b, a)
    assert a.acknowledged == [*"x12345678"]

    deliver(a, b, 1)  # b cuts its log back to this one batch, and then a is cut off
    elect(b, c)
    settle("y", b, c)
    reset(a, b)
    reset(a, c)
    settle("z", b, a, c)
    cluster.kill()

    assert b.values == c.values == [*("x1234yz" if has_bug else "x12345678yz")]
    assert a.values == [*("x12345678" if has_bug else "x12345678yz")]  # it cannot undo what it has applied
    lost = len(set(a.acknowledged) - set(b.values))
    subject = f"{release}, {size // 1000} kB writes, {lost} of 8 lost"
    broken = ["raft_applied_entry_lost_quorum", "raft_replicas_disagree"]
    judge("PySyncObj, not reported: a resend deletes acknowledged writes", subject, has_bug, broken)


def refuse_twice(leader, follower):
    """Lose the leader's new entries in a reset. The follower refuses two heartbeats, and its replies wait."""
    leader.heartbeat()
    reset(leader, follower)
    leader.heartbeat()
    leader.heartbeat()
    deliver(leader, follower)
