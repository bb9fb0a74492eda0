"""Which field of a file is the time, the node, the key, and each variable."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from retroscope.ingest.formats.colours import without_colour
from retroscope.ingest.formats.errors import BadFile, show

USUAL_NAMES = {"time": ("time", "timestamp", "ts"), "node": ("node", "host"), "key": ("key",), "date": ("date",)}
_ROW_ROLES = ("time", "node", "key")
MAX_VARIABLES = 10_000
_LISTED_FIELDS = 12


@dataclass(frozen=True)
class ImportOptions:
    """How to read the files. A field is a name or a dotted path; what is left out is found by its usual name."""

    log: str | None = None
    time: str | None = None
    time_unit: str | None = None  # s, ms, us or ns
    node: str | None = None
    key: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # name to field; empty takes every other field
    patterns: Sequence[str] = ()  # with any, the files are plain text, and the named groups are the fields
    node_name: str | None = None  # the node of all rows
    send: str | None = None  # the id of the message that the row sends, or a list of them
    receive: str | None = None
    clock: str | None = None  # the row's vector clock
    allow_missing_sends: bool = False  # a receipt whose send is in no file becomes a gap
    node_from_file: bool = False  # each file's name is its `node_name`
    skip_bad_lines: bool = False
    date: str | None = None  # the field with the day, where `time` has only the time of day
    time_format: str | None = None  # as for `strptime`
    zone: str | None = None  # of times that name none
    year: int | None = None  # of a file's first row, where times name none
    time_from_line: bool = False
    no_key: bool = False  # a field called key is a variable like any other
    types: Mapping[str, str] = field(default_factory=dict)  # by variable: int, float, bool or text
    nulls: Sequence[str] = ()  # texts that unset their variable

    @property
    def readings(self) -> dict[str, object]:
        """Those options for reading times and values that are given."""
        names = "date", "time_format", "zone", "year", "time_from_line", "no_key"
        given = {name: getattr(self, name) for name in names} | {"types": sorted(self.types.items())}
        return {name: value for name, value in (given | {"nulls": sorted(self.nulls)}).items() if value}

    @property
    def links(self) -> dict[str, str]:
        """The fields that tell the order of rows, by role."""
        given = {"send": self.send, "receive": self.receive, "clock": self.clock}
        return {role: name for role, name in given.items() if name is not None}


class Fields:
    """The roles of one file's fields. A role that no option gives goes to the one field with a usual name for it.

    A guessed `date` is a variable as well, until the times turn out to need it.
    """

    def __init__(self, options: ImportOptions) -> None:
        given = {"time": options.time, "node": options.node, "key": options.key, "date": options.date}
        self._given = {role: name for role, name in (given | options.links).items() if name is not None}
        unwanted = {"key": options.no_key, "time": options.time_from_line, "date": options.time_from_line}
        unwanted["node"] = options.node_name is not None
        self._guessed = [role for role in USUAL_NAMES if role not in self._given and not unwanted.get(role)]
        self._needs_time = not options.time_from_line
        self.joins_date = options.date is not None
        self.roles = dict(self._given)
        self.links = options.links
        self.node_name = options.node_name  # with one, no field is the node
        self.absent: dict[str, str] = {}  # by role: why a field of messages is not here. Another file may have it
        self.chosen = options.variables
        self.names: dict[str, None] = {}  # the top-level fields seen so far, in order
        self._usual: list[str] = []  # those of them that could have a role

    def give(self, **roles: str) -> None:
        """Set roles that the format fixes, before any row."""
        self._given |= roles
        self.roles |= roles
        self._guessed = [role for role in self._guessed if role not in roles]

    def see(self, names: Iterable[str], place: int | None = None) -> None:
        """Take in the top-level fields of a header or a row."""
        new = dict.fromkeys(name for name in names if name not in self.names)
        usual = [name for name in new if any(_folded(name) in usual for usual in USUAL_NAMES.values())]
        self._usual += usual
        # With --var a file may have any number of other fields, whose names serve only as suggestions.
        self.names.update(dict.fromkeys(usual) if self.chosen and len(self.names) > MAX_VARIABLES else new)
        if not self.chosen and len(self.names) > MAX_VARIABLES + len(_ROW_ROLES) + len(self.links):
            raise BadFile(
                f"the file has more than {MAX_VARIABLES:,} variables. Choose some with --var, or move what varies "
                "from the field names into a key field",
                place,
            )
        for role in self._guessed:
            self._assign(role, place)

    def _assign(self, role: str, place: int | None) -> None:
        found = [name for name in self._usual if _folded(name) in USUAL_NAMES[role]]
        found = [name for name in found if name not in self._given.values()]
        # `--var key=key` asks for a variable; a time or a node is needed whatever else the field is used for.
        if role == "key":
            found = [name for name in found if name not in self.chosen.values()]
        if role == "date":
            found = found[:1]
        if len(found) > 1:
            both = f"both {show(found[0])} and {show(found[1])}"
            raise BadFile(f"{both} could be the {role}. Choose one with --{role} FIELD", place)
        if found:
            self.roles[role] = found[0]

    def is_guessed(self, role: str) -> bool:
        return role in self.roles and role not in self._given

    def variables(self) -> Mapping[str, str]:
        """Map each variable to its field."""
        taken = {name for role, name in self.roles.items() if role != "date" or self.joins_date}
        return self.chosen or {name: name for name in self.names if name not in taken}

    def described(self) -> str:
        """Say which fields are the time, the node and the key."""
        fields = {role: show(name) for role, name in self.roles.items()}
        if self.joins_date and "time" in fields:
            fields["time"] = f"{fields['date']} and {fields['time']}"
        if not self._needs_time:
            fields["time"] = "the line's number"
        if self.node_name:
            fields["node"] = f"the name {show(self.node_name)}"
        return ", ".join(f"{role} from {fields[role]}" if role in fields else f"no {role} field" for role in _ROW_ROLES)

    def require(self, present: Collection[str], place: int | None = None) -> None:
        """Refuse a file that lacks a time, a node or a field that an option names. `present` are its fields."""
        self.require_needed(present, place)
        for role in filter(self._given.__contains__, ("key", "date")):
            _require(self._given[role], "--key" if role == "key" else "--date-field", present, place)
        for role, name in self.links.items():
            if name not in present:
                self.absent[role] = _not_found(name, f"--{role}", present)
        self.require_variables(present, place)

    def require_variables(self, present: Collection[str], place: int | None = None) -> None:
        for name in self.chosen.values():
            _require(name, "--var", present, place)

    def missing(self, present: Collection[str]) -> dict[str, str]:
        """Say of each field that `--var` or `--key` names, and that is not `present`, that it was not found."""
        named = dict.fromkeys(self.chosen.values(), "--var") | {self._given.get("key", ""): "--key"}
        return {
            name: _not_found(name, option, present) for name, option in named.items() if name and name not in present
        }

    def needed(self) -> list[str]:
        """Return the roles that every row needs. A clock takes the place of the time in a file that has none."""
        node = [] if self.node_name else ["node"]
        if "clock" not in self.roles:
            return ["time"] * self._needs_time + node
        return ["time"] * ("time" in self.roles) + [*node, "clock"]

    def require_needed(self, present: Collection[str], place: int | None) -> None:
        for role in self.needed():
            if role not in self.roles:
                usual = USUAL_NAMES[role]
                other = ", or give --node-name NAME or --node-from-file" * (role == "node")
                advice = f"Name the one that holds the {role} with --{role} FIELD{other}. {_hint(usual, present)}"
                raise BadFile(f"found no field called {' or '.join(usual)}. {advice}", place)
            _require(self.roles[role], f"--{role}", present, place)

    def refuse_repeats(self, columns: Iterable[str], place: int | None = None) -> None:
        """Refuse a header in which two columns have the name of a field that is read."""
        read = {*self.roles.values(), *self.variables().values()}
        for name, count in Counter(columns).items():
            if count > 1 and name in read:
                raise BadFile(f"{count} columns are called {show(name)}. Give each its own name", place)


def roles_among(names: Collection[str], options: ImportOptions) -> int:
    """Count how many of the time, or else the clock, and the node these names could supply."""
    folded = set(map(_folded, names))
    first = ("time", options.time) if options.clock is None else ("clock", options.clock)
    return sum(
        (role == "time" and options.time_from_line)
        or not folded.isdisjoint(USUAL_NAMES[role] if given is None else [_folded(given)])
        for role, given in [first, *[("node", options.node)] * (options.node_name is None)]
    )


def _require(name: str, option: str, present: Collection[str], place: int | None) -> None:
    if name not in present:
        raise BadFile(_not_found(name, option, present), place)


def _not_found(name: str, option: str, present: Collection[str]) -> str:
    return f"found no field {show(name)} for {option}. {_hint([name], present)}"


def _folded(name: str) -> str:
    return without_colour(name).strip().lower()


def _hint(wanted: Iterable[str], present: Collection[str]) -> str:
    by_folded = {_folded(name): name for name in present}
    for name in map(_folded, wanted):
        nested = [path for path in by_folded if path.endswith(f".{name}")]
        if near := difflib.get_close_matches(name, by_folded, n=1, cutoff=0.7) or nested:
            return f"Did you mean {show(by_folded[near[0]])}?"
    listed = [show(name) for name in list(present)[:_LISTED_FIELDS]]
    return f"The fields are: {', '.join(listed) or 'none'}{', ...' * (len(present) > _LISTED_FIELDS)}"
