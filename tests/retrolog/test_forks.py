"""A forked child is on record before it can be lost."""

import multiprocessing
import os
import time

import pytest

from retrolog.children import SLOTS, Children
from retrolog.frame import Child
from retrolog.tokens import NOWHERE, make_token, parse_token
from tests.support.client import T0, numbers, run_service, spooled

# The child's own frames never leave, as with a broker that is away.
CUT_OFF = "retrolog.spool.SpoolWriter.send = lambda *_: time.sleep(100)"


def told(frames):
    return [child for frame in frames for child in frame.children]


@pytest.mark.parametrize("settings", ["'n1'", "None"])
@pytest.mark.parametrize("step", ["log.set('x', 1)", "pass", f"node.receive('{make_token(T0, 'f' * 16)}')"])
def test_a_child_that_ends_at_once_is_in_its_parents_frames(tmp_path, settings, step):
    source = f"""
        for _ in range(5):
            if not os.fork():
                {CUT_OFF}
                {step}
                os.write(1, node.send().encode() + b" ")
                os._exit(0)
            os.wait()
    """
    tokens = [parse_token(token) for token in run_service(tmp_path, source, settings=settings).split()]
    [parent] = spooled(tmp_path)
    children = sorted(told(parent), key=lambda child: child.started)
    assert [child.run for child in children] == [run for _, run in tokens] and len(tokens) == 5
    assert all(parent[0].started < child.started <= sent for child, (sent, _) in zip(children, tokens, strict=True))


def test_a_note_has_the_start_that_the_childs_own_frames_have(tmp_path):
    run_service(tmp_path, "os.wait() if os.fork() else (node.send(), log.set('x', 1))")
    parent, child = spooled(tmp_path)
    assert told(parent) == [Child(child[0].run, child[0].started)]


def test_a_grandchild_that_closes_every_descriptor_is_told_of_and_the_idle_fork_between_is_not(tmp_path):
    source = f"""
        if not os.fork():
            if not os.fork():
                {CUT_OFF}
                os.closerange(3, 1000)
                os.write(1, node.send().encode())
                os._exit(0)
            os.wait()
            sys.exit()
        os.wait()
    """
    _, run = parse_token(run_service(tmp_path, source))
    [parent] = spooled(tmp_path)
    assert [child.run for child in told(parent)] == [run]


@pytest.mark.parametrize("ending", ["node.close()", "os._exit(0)"])
def test_a_child_that_nobody_hears_waits_for_its_first_frame(tmp_path, ending):
    source = f"""
        node.flush(60)
        retrolog.pump.ANNOUNCE_S = 60
        parent = os.getpid()
        gone, going = os.pipe()
        if not os.fork():
            os.close(going)
            os.read(gone, 1)
            while "exit" in {ending!r} and os.getppid() == parent:
                time.sleep(0.001)
            log.set("x", 1)
            os._exit(0)
        {ending}
        os.close(going)
        os.wait()
    """
    run_service(tmp_path, source)
    parent, child = spooled(tmp_path)
    assert (told(parent), numbers(child, "x")) == ([], [1])


def test_a_child_with_a_log_that_its_parent_lacks_waits_for_its_first_frame(tmp_path):
    source = """
        retrolog.pump.ANNOUNCE_S = 60
        os.wait() if os.fork() else (node.log("own").set("x", 1), os._exit(0))
    """
    run_service(tmp_path, source)
    _, child = spooled(tmp_path)
    assert (child[0].logs, numbers(child, "x")) == (["app", "own"], [1])


@pytest.mark.parametrize("full", [False, True])
def test_a_durable_child_leaves_a_note_only_if_it_cannot_write(tmp_path, full):
    source = f"""
        if not os.fork():
            import resource
            if {full}:
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            log.set("x", 1)
            os._exit(0)
        os.wait()
    """
    run_service(tmp_path, source, settings="'n1', durable=True")
    parent, *children = spooled(tmp_path)
    assert (len(told(parent)), [numbers(child, "x") for child in children]) == ((1, []) if full else (0, [[1]]))


@pytest.mark.parametrize("closing", ["node.close(); pid = os.fork()", "pid = os.fork(); pid or node.close()"])
def test_a_child_that_will_never_log_says_so_in_its_tokens(tmp_path, closing):
    token = run_service(tmp_path, f"{closing}; os.wait() if pid else print(node.send(), end='')")
    [parent] = spooled(tmp_path)
    assert parse_token(token)[1].startswith(NOWHERE) and told(parent) == []


@pytest.fixture
def children(monkeypatch):
    monkeypatch.setattr("retrolog.children._PROMISE_NS", 600 * 10**9)
    return Children()


def test_slots_run_out_and_are_used_again(children):
    notes = tuple(Child(f"{number:016x}", number) for number in range(SLOTS))
    for _ in range(2):
        assert all(map(children.leave, notes)) and not children.leave(notes[0])
        assert (children.collect(), children.collect()) == (notes, ())
    children.stop()
    assert not children.leave(notes[0])


def test_an_owner_that_has_not_looked_for_a_while_is_not_relied_on(children, monkeypatch):
    now = time.monotonic_ns()
    monkeypatch.setattr(time, "monotonic_ns", lambda: now + 601 * 10**9)
    assert not children.leave(Child("f" * 16, 1))
    assert children.collect() == (Child("f" * 16, 1),)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_note_that_was_accepted_is_found_when_children_race(children):
    def race(number):
        notes = [Child(os.urandom(8).hex(), number) for _ in range(3000)]
        accepted[number] = sum(map(children.leave, notes))

    context = multiprocessing.get_context("fork")
    accepted = context.Array("q", 4, lock=False)
    processes = [context.Process(target=race, args=[number]) for number in range(4)]
    for process in processes:
        process.start()
    found = []
    while any(process.is_alive() for process in processes):
        found += children.collect()
    found += children.collect()
    assert len(set(found)) == len(found) >= SLOTS // 2
    assert [sum(child.started == number for child in found) for number in range(4)] == list(accepted)
