"""The vectors that hold both clients to one format, and the Python client's answers to them."""

import json
from types import SimpleNamespace

from retrolog.framer import Framer
from retrolog.log import Log
from retrolog.pump import Stats
from retrolog.recorder import Recorder
from retrolog.steps import GOODBYE, MARK
from retrolog.tokens import make_token, mark_of, parse_token
from retrolog.values import PackedSet, pack
from tests.support.client import ROOT, Wall

RUN = "0123456789abcdef"


def cases(name):
    return [json.loads(line) for line in (ROOT / "tests" / "vectors" / f"{name}.jsonl").read_text().splitlines()]


def value_of(written):
    match written:
        case {"$set": members}:
            return PackedSet(pack(value_of(member)) for member in members)
        case {"$bytes": digits}:
            return bytes.fromhex(digits)
        case {"$float": text}:
            return float(text)
        case {"$repeat": [part, times]}:
            return value_of(part) * times
        case {"$nest": depth}:
            return [value_of({"$nest": depth - 1})] if depth > 1 else []
        case dict():
            return {name: value_of(item) for name, item in written.items()}
        case list():
            return [value_of(item) for item in written]
    return written


def frames_of(steps):
    wall = Wall()
    recorder = Recorder(wall, max_skew_ns=60 * 10**9)
    framer = Framer("n1", RUN, buffer_bytes=32 << 20)
    framer.logs = frozenset({"app"})
    log = Log(SimpleNamespace(recorder=recorder, stats=Stats()), "app")
    for step in steps:
        match step:
            case ["wall", now]:
                wall.now = now
            case ["send", token]:
                assert make_token(recorder.tick(), RUN) == token
            case ["receive", token]:
                recorder.receive(*parse_token(token))
            case ["mark", place, mark]:
                assert mark_of(place) == mark
            case ["update", values, key, *ttl]:
                log.update(value_of(values), key=key, ttl_s=value_of(ttl[0]) if ttl else None)
            case ["set", name, value, key, ttl_s]:
                log.set(value_of(name), value_of(value), key=value_of(key), ttl_s=value_of(ttl_s))
            case ["rewind", stranded]:
                assert recorder.rewind() == stranded
                framer.take(recorder.take(1000))
            case [end]:
                recorder.record({"frame": MARK, "goodbye": GOODBYE}[end], None, None, 0)
                framer.take(recorder.take(1000))
            case [method, name, value, key]:
                getattr(log, method)(value_of(name), value_of(value), key=value_of(key))
    return [frame.data for frame in framer.outbox]
