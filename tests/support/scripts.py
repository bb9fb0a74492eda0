"""Reading the scripts that specify RQL. tests/rql/README.md describes their format."""

import ast
import contextlib
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from retroscope.rql.times import format_time, parse_duration, parse_time
from tests.support.naive import Write
from tests.support.naive_evidence import Receipt

FOLDER = Path(__file__).parent.parent / "rql"

_WORDS = {"null": None, "true": True, "false": False, "inf": math.inf, "nan": math.nan}
_CELL = re.compile(r"(?:`(?P<quoted>[^`]+)`|(?:(?P<node>[\w-]+)\.)?(?P<name>\w+))(?P<sign>[+-]?)=(?P<value>.+)")
_EVAL = re.compile(r"(?P<why>--explain-match )?(?:--context (?P<context>[1-9]\d*) )?(?P<query>(?!--).+)")


class ScriptError(Exception):
    """A script is malformed. The message begins with its file and line."""


@dataclass(eq=False)
class Load:
    """What one store holds."""

    writes: list = field(default_factory=list)
    receipts: list = field(default_factory=list)
    stops: list = field(default_factory=list)  # (time, node)
    imports: list = field(default_factory=list)  # files in tests/cases
    now: int | None = None


@dataclass
class Case:
    place: str  # file:line
    comment: str
    load: Load
    query: str
    explain_match: bool
    context: int
    rows: list | None = None
    counts: tuple | None = None  # matched, examined
    error: tuple | None = None  # line, column, a part of the message
    is_type_error: bool = False


def read_script(path):
    """Return a script's cases, or raise `ScriptError`."""
    script = _Script()
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        with _blaming(f"{path.name}:{number}"):
            script.read(line.rstrip(), f"{path.name}:{number}")
    for case in script.cases:
        with _blaming(case.place):
            outcomes = [case.rows is not None, case.error is not None, case.is_type_error]
            _require(sum(outcomes) == 1, "an eval needs one of: rows, expect empty, expect error, expect type error")
            _require(case.counts is None or case.rows is not None, "an error has no counts")
            _require(case.load.writes or case.load.imports, "nothing is loaded")
    with _blaming(f"{path.name}:{number}"):
        _require(script.cases and script.cases[-1].load is script.load, "the script does not end with an eval")
    return script.cases


@contextlib.contextmanager
def _blaming(place):
    try:
        yield
    except (ValueError, SyntaxError) as error:
        raise ScriptError(f"{place}: {error}") from None


def _require(condition, problem):
    if not condition:
        raise ValueError(problem)


class _Script:
    def __init__(self):
        self.cases = []
        self.load = Load()
        self._origin = 0
        self._comment = []
        self._log = None  # of the load whose lines are being read
        self._case = None  # whose lines are being read
        self._expects_empty = False

    def read(self, line, place):
        if line.lstrip().startswith("#"):
            self._comment.append(line.strip("# "))
            return
        cells = re.split(r" {2,}", line.strip())
        if not line.startswith(" "):
            self._log = self._case = None
            if line:
                self._command(*line.partition(" ")[::2], place)
        elif self._log:
            self._event(cells)
        else:
            _require(self._case, "an indented line belongs right under a load or an eval")
            self._expectation(line.strip(), cells)
        self._comment = []

    def _command(self, word, rest, place):
        if word != "eval" and self.cases and self.cases[-1].load is self.load:
            self.load = Load()
        if word == "origin":
            self._origin = parse_time(rest)
        elif word == "now":
            self.load.now = self._time(rest)
        elif word == "import":
            self.load.imports += rest.split()
        elif word == "load" and re.fullmatch(r"\S+", rest):
            self._log = rest
        elif word == "eval" and (found := _EVAL.fullmatch(rest)):
            options = bool(found["why"]), int(found["context"] or 0)
            self._case = Case(place, " ".join(self._comment), self.load, found["query"], *options)
            self._expects_empty = False
            self.cases.append(self._case)
        else:
            raise ValueError("expected load LOG, import FILE, now TIME, origin TIME or eval QUERY")

    def _event(self, cells):
        _require(len(cells) >= 3, "expected a time, a node and an event, two spaces apart")
        if cells[2:] == ["stops"]:
            self.load.stops.append((self._time(cells[0]), cells[1]))
        elif receipt := self._receipt(cells):
            self.load.receipts.append(receipt)
        else:
            for write in self._writes(cells, self._log):
                _require(all(write[:5] != other[:5] for other in self.load.writes), "two writes at one time collide")
                self.load.writes.append(write)

    def _receipt(self, cells):
        found = re.fullmatch(r"receives what (\S+) sent at (\S+)", "  ".join(cells[2:]))
        return found and Receipt(self._time(cells[0]), cells[1], found[1], self._time(found[2]))

    def _writes(self, cells, log):
        time, node, *rest = cells
        key = _value(rest.pop(0).removeprefix("key=")) if rest and rest[0].startswith("key=") else None
        _require(rest, "nothing is written")
        for cell in map(_cell, rest):
            _require(not cell["node"] and cell["name"] != "key", "expected variable=value, after the key if any")
            change = {"": None, "+": "add", "-": "remove"}[cell["sign"]]
            yield Write(self._time(time), node, log, cell["quoted"] or cell["name"], key, _value(cell["value"]), change)

    def _expectation(self, line, cells):
        case = self._case
        if line.startswith("| "):
            case.query += "\n" + line[2:]
        elif line == "expect empty":
            _require(case.rows is None, "rows and expect empty contradict each other")
            case.rows, self._expects_empty = [], True
        elif line == "expect type error":
            case.is_type_error = True
        elif found := re.fullmatch(r"expect error (\d+):(\d+) (.+)", line):
            _require(case.error is None, "the error is given twice")
            case.error = int(found[1]), int(found[2]), found[3]
        elif found := re.fullmatch(r"expect (\d+) of (\d+) cuts", line):
            _require(case.counts is None, "the counts are given twice")
            case.counts = int(found[1]), int(found[2])
        elif cells[0] in ("why", "context"):
            _require(case.rows and cells[0] in case.rows[-1], f"{cells[0]} needs a row above it, and its option")
            _require(len(cells) >= 4, f"too few cells for {cells[0]}")
            case.rows[-1][cells[0]].append(self._reason(cells[1:]) if cells[0] == "why" else self._context(cells[1:]))
        else:
            _require(not line.startswith("expect"), "expected empty, error L:C TEXT, type error or M of N cuts")
            _require(not self._expects_empty, "rows and expect empty contradict each other")
            asked = {"why": case.explain_match, "context": case.context}
            case.rows = [*(case.rows or ()), self._row(cells) | {name: [] for name in asked if asked[name]}]

    def _row(self, cells):
        row = {}
        for cell in map(_cell, cells if "=" in cells[0] else [f"time={cells[0]}", *cells[1:]]):
            name, text = cell["quoted"] or cell["name"], cell["value"]
            owner, slot = (row.setdefault(name, {}), cell["node"]) if cell["node"] else (row, name)
            _require(isinstance(owner, dict) and slot not in owner and not cell["sign"], f"{cell[0]} is out of place")
            if slot in ("time", "start", "end") and text != "null":
                owner[slot] = format_time(self._time(text))
            else:
                owner[slot] = parse_duration(text) if _is_duration(slot, text) else _value(text)
        return row

    def _reason(self, cells):
        name, cell, *rest = cells
        found = _cell(cell)
        value = {"variable": found["name"], "node": found["node"], "value": _value(found["value"])}
        return {"name": _value(name), "key": None, **value, **self._row(rest)}

    def _context(self, cells):
        if receipt := self._receipt(cells):
            time, node, sender, sent = receipt
            return {"time": format_time(time), "node": node, "from": sender, "sent": format_time(sent)}
        (write,) = self._writes(cells, None)
        event = {"time": format_time(write.time), "node": write.node, "variable": write.variable, "key": write.key}
        return event | {"value": write.value} | ({"change": write.change} if write.change else {})

    def _time(self, text):
        return self._origin + parse_duration(text)


def _cell(text):
    found = _CELL.fullmatch(text)
    _require(found, f"expected name=value, not {text!r}")
    return found


def _is_duration(slot, text):
    return slot in ("duration_ns", "age_ns") or re.fullmatch(r"[\d.]+(ns|us|ms|s)", text)


def _value(text):
    if re.fullmatch(r"[A-Za-z/][\w/-]*", text):
        return _WORDS.get(text, text)
    return _literal(ast.parse(text, mode="eval").body)


def _literal(tree):
    match tree:
        case ast.Constant(value):
            return value
        case ast.Name(word):
            return _WORDS.get(word, word)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) | ast.Name("inf") as number):
            return -_literal(number)
        case ast.List(items):
            return list(map(_literal, items))
        case ast.Set(members):
            return set(map(_literal, members))
        case ast.Dict(names, fields):
            return dict(zip(map(_literal, names), map(_literal, fields), strict=True))
    raise ValueError(f"{ast.unparse(tree)} is not a value")
