"""What a signal handler of the host raises, such as a task's time limit, is never taken for a bad value."""

import functools
import gc
import itertools
import signal
import sys
import time

import pytest

import retrolog


class TimeLimit(Exception):
    pass


def give_up(*_):
    raise TimeLimit


class Limiter:
    def __call__(self, *_):
        raise TimeLimit


@pytest.fixture
def handle():
    before = signal.getsignal(signal.SIGUSR1)
    gc.disable()  # Python itself hides what is raised in a finalizer
    yield functools.partial(signal.signal, signal.SIGUSR1)
    gc.enable()
    signal.signal(signal.SIGUSR1, before)


def outcome_of(call, point):
    """Signal at one of the points where Python runs handlers."""
    points = itertools.count()

    def profile(frame, event, _):
        if event in ("call", "c_return") and next(points) == point:
            signal.raise_signal(signal.SIGUSR1)

    try:
        sys.setprofile(profile)
        call()
        sys.setprofile(None)
    except TimeLimit:
        return "raised"
    return "hidden" if next(points) > point else "over"


CALLS = {
    "set": lambda node: node.log("app").set("x", [1, {"a": "é"}], key="k", ttl_s=1),
    "update": lambda node: node.log("app").update({"x": 1}, y=[2]),
    "add": lambda node: node.log("app").add("team", "ann"),
    "message": lambda node: node.receive(node.send()),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("handler", [give_up, functools.partial(give_up, 1), Limiter(), Limiter().__call__])
def test_it_reaches_the_host_from_any_point_of_a_call(tmp_path, handle, handler, call):
    handle(handler)
    with retrolog.connect(tmp_path, "n1", wall_ns=lambda: time.time_ns()) as node:
        CALLS[call](node)
        outcomes = (outcome_of(lambda: CALLS[call](node), point) for point in itertools.count())
        assert set(itertools.takewhile("over".__ne__, outcomes)) == {"raised"}
        assert node.stats().bad_values == 0


@pytest.mark.parametrize("fail", [Limiter(), functools.partial(signal.Handlers, "no such member")])
def test_an_error_from_a_value_is_only_a_bad_value(tmp_path, handle, fail):
    class Lazy(list):
        def __iter__(self):
            fail()

    handle(give_up)
    with retrolog.connect(tmp_path, "n1") as node:
        node.log("app").set("x", Lazy([1]))
        assert node.stats().bad_values == 1
