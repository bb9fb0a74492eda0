"""What the console says about itself. Its examples use the store's own names, so that they run as shown."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from retroscope.api.overview import Overview
from retroscope.console.completion import spell_label
from retroscope.output.text import count, listed
from retroscope.rql.check.names import spell
from retroscope.workers.sinks.context import MOST_EVENTS


class Command(NamedTuple):
    form: str
    purpose: str


COMMANDS = {
    "info": Command("info", "Show the logs, variables, nodes and gaps"),
    "why": Command("why on|off", "Name the values that made each row match"),
    "context": Command(f"context 0..{MOST_EVENTS}", "Show that many events that led up to each row"),
    "help": Command("help", "Show this"),
    "exit": Command("exit", "Leave"),
    "quit": Command("quit", "The same"),
}
_KEYS = {
    "Enter": "Run, after ; or on an empty line. Otherwise a new line",
    "Tab": "Complete a keyword, log, variable or node",
    "Up, Ctrl-R": "Recall or search earlier queries",
    "Ctrl-C": "Cancel the query, end a WATCH, or clear the input",
}
_FORM = """\
  [EXPLAIN | WATCH] SELECT item [AS name], ... FROM log, ...
  [PER KEY] [WHEN condition | WHEN POSSIBLY(condition, 5ms)]
  [AT [LIVE] NODES [name, web-*, ...] [EXCEPT name, ...]]
  [ON TIME t [TO t] | LAST 5m]
  [EPISODES [LASTING 1s]] [SUMMARY [EVERY 1m] [PERCENTILES 50, 99]]
  [ORDER BY name [DESC]] [LIMIT n];"""
_LOOKING_BACK = {
    "ONCE(p, 5s)": "p held at some time in the last 5 s; ALWAYS, at all times",
    "SINCE(p, q, 5s)": "p has held since q did, in the last 5 s",
    "1s TO 5s": "In place of 5s, a window with two ends. Or 1s TO INF",
    "PREV(e, 5s)": "e 5 s ago. PREV(e) is e at the cut before",
    "LAST_WHEN(e, p)": "e when p last held",
    "AGE(x[n]) > 5s": "Node n last wrote x more than 5 s ago",
}


def greeting(overview: Overview) -> Iterator[Text]:
    logs = f", in {listed(log.name for log in overview.logs)}" if overview.logs else ""
    yield Text.assemble(
        ("Retroscope", "bold"), f": {count(overview.events, 'event')} from {count(len(overview.nodes), 'node')}{logs}"
    )
    if example := next(_examples(overview), None):
        yield Text.assemble("Try ", (example, "cyan"))
    yield Text()


def help_lines(overview: Overview) -> Iterator[Text]:
    yield Text("Queries", "bold")
    yield Text(_FORM)
    yield from (Text(f"  {example}", "cyan") for example in _examples(overview))
    sections = ("Looking back", _LOOKING_BACK.items()), ("Commands", COMMANDS.values()), ("Keys", _KEYS.items())
    for title, entries in sections:
        yield Text(title, "bold")
        yield from (Text(f"  {form:<17}{purpose}") for form, purpose in entries)


def _examples(overview: Overview) -> Iterator[str]:
    usable = ((log, each) for log in overview.logs for each in log.variables if (log.name + each.name).isprintable())
    if found := min(usable, key=lambda pair: len(pair[0].name + pair[1].name), default=None):
        log, variable = found
        name = spell(variable.name)
        start = f"SELECT {name} FROM {spell_label(log.name)}{' PER KEY' * variable.keyed}"
        yield f"{start} LIMIT 10;"
        yield f"{start} WHEN CARDINALITY({name}) > 1 EPISODES;"
        yield f"WATCH {start};"
