"""A monitors file past a limit is refused, and a monitor lists only so many episodes."""

from pathlib import Path

import pytest

from retroscope.monitors.definitions import BadMonitors, Definition, load_monitors
from retroscope.monitors.monitor import Monitor
from retroscope.workers.control import Control
from tests.limits.capped import vast_file
from tests.limits.page import stated
from tests.support.live import Feed

BYTES = stated("A monitors file")


def monitor(name="m", items="x", description=""):
    return f'[[monitor]]\nname = "{name}"\nquery = "SELECT {items} FROM log"\ndescription = "{description}"\n'


def load(text):
    (path := Path("m.toml")).write_text(text)
    return load_monitors([path])


def refuses(text, message):
    with pytest.raises(BadMonitors, match=message) as refusal:
        load(text)
    assert len(str(refusal.value)) < 500


def test_the_file():
    assert len(load(monitor().ljust(BYTES))) == 1
    refuses(monitor().ljust(BYTES + 1), f"longer than the limit of {BYTES:,} bytes")
    with pytest.raises(BadMonitors, match="longer than the limit"):
        load_monitors([vast_file("m.toml")])


def test_dotted_names():
    most = stated("Names joined by dots, anywhere in that file")
    message = f"m.toml:5: more names are joined by dots than the limit of {most}$"
    assert len(load(monitor(description=".".join("a" * most)))) == 1
    refuses(monitor() + "a." * most + "a = 1", message)
    for form in "%s = 1", "[%s]", "x = {%s = 1}":
        for part in "a.", '"\\"" . ', "''.":
            refuses(monitor() + form % (part * (BYTES // 8) + "a"), message)


def test_nesting():
    for opening in "[", "{a=":
        refuses("a = " + opening * (BYTES // 4), "nested too deeply")


def test_monitors():
    most = stated("Monitors, in all files")
    assert len(load("".join(monitor(f"m{at}") for at in range(most)))) == most
    refuses("".join(monitor(f"m{at}") for at in range(50 * most)), f":{4 * most + 2}: .* limit of {most} monitors")


def test_items():
    def items(count):
        return ", ".join(f"x{at}" for at in range(count))

    most = stated("Items of a monitor")
    assert len(load(monitor(items=items(most)))) == 1
    for count in most + 1, 5000:
        refuses(monitor(items=items(count)), f"m.toml:3: .*at most {most} items")


def test_episodes():
    most, feed = stated("Open episodes, and closed ones, that a monitor lists"), Feed("store")
    feed.move(1, (0.5, None, "a", "first"))
    running = Monitor(Definition("m", "SELECT x FROM log PER KEY WHEN COUNT(x) > 0"), feed.store, Control(), None)
    running.advance(feed.store.snapshot(), feed.now)
    opened = [(2 + number, 1, "a", str(number)) for number in range(6 * most)]
    feed.move(9 * most, *opened, *((at + 0.5, None, node, key) for at, _, node, key in opened[: 3 * most]))
    running.advance(feed.store.snapshot(), feed.now)
    assert [int(each.key) for each in running.findings.episodes] == [
        *range(2 * most, 3 * most),
        *range(5 * most, 6 * most),
    ]
    assert (running.status.episodes, running.status.violated_keys) == (6 * most, 3 * most)


def test_a_name():
    most = stated("A monitor's name")
    assert load(monitor("a" * most))[0].name == "a" * most
    for length in most + 1, BYTES // 2:
        refuses(monitor("a" * length), f"m.toml:2: a name is a letter, and up to {most - 1} more")
