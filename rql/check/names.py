"""What the words and literals of one query stand for: its logs, variables, nodes, numbers and times."""

from __future__ import annotations

import math
from collections.abc import Iterable

from retroscope.rql.catalog import Catalog
from retroscope.rql.errors import QueryError, UnknownName, quote, shorten, unknown
from retroscope.rql.syntax.parser import PLAIN_DASHES, Syntax
from retroscope.rql.times import parse_duration, parse_time, storable
from retroscope.rql.tree import INFINITE_NS, NodeNames, Var

_INT64 = range(-(2**63), 2**63)


class Names:
    """The part of a catalog that FROM opens. Each method raises `QueryError` for what is not there."""

    def __init__(self, text: str, catalog: Catalog, logs: Iterable[Syntax]) -> None:
        self.text = text
        self.catalog = catalog
        known = {*catalog.nodes, *(variable.log for variable in catalog.variables)}
        for log in (logs := list(logs)):
            if log.text not in known:
                raise self.missing(unknown("log", log.text, known), log)
        self.logs = tuple(dict.fromkeys(log.text for log in logs))
        self.nodes = catalog.departed.union(*(catalog.nodes.get(log, ()) for log in self.logs))
        self.variables: dict[str, list[Var]] = {}
        for variable in sorted(variable for variable in catalog.variables if variable.log in self.logs):
            self.variables.setdefault(variable.name, []).append(variable)

    def error(self, message: str, culprit: Syntax) -> QueryError:
        return QueryError(message, self.text, culprit.span)

    def missing(self, message: str, culprit: Syntax) -> UnknownName:
        return UnknownName(message, self.text, culprit.span)

    def source(self, syntax: Syntax) -> str:
        return self.text[syntax.span.start : syntax.span.end]

    def variable(self, name: Syntax, *, other_names: Iterable[str]) -> Var:
        """Find a variable by its bare name. `other_names` are also candidates for what a typo meant."""
        found = self.variables.get(name.text, [])
        if len(found) > 1:
            choices = " or ".join(f"{spell(variable.log)}.{spell(variable.name)}" for variable in found)
            raise self.error(f"several logs have a variable {quote(name.text)}; write {choices}", name)
        if found:
            return found[0]
        if logs := [variable.log for variable in self.catalog.variables if variable.name == name.text]:
            raise self.missing(f"unknown variable {quote(name.text)}; add the log {quote(min(logs))} to FROM", name)
        if name.text in self.nodes:
            raise self.error(f"unknown variable {quote(name.text)}; a node's name needs quotes here", name)
        raise self.missing(unknown("variable", name.text, [*self.variables, *other_names]), name)

    def variable_of_log(self, log: Syntax, name: Syntax) -> Var:
        if (variable := Var(log.text, name.text)) not in self.catalog.variables:
            known = [other.name for other in self.catalog.variables if other.log == log.text]
            raise self.missing(unknown("variable", name.text, known), name)
        return variable

    def node(self, name: object, culprit: Syntax) -> str:
        """Return the node that a literal names; the integer 1 names the node "1"."""
        if type(name) not in (str, int):
            raise self.error(f"{shorten(self.source(culprit))} is not a node's name", culprit)
        if str(name) not in self.nodes:
            raise self.missing(unknown("node", str(name), self.nodes), culprit)
        return str(name)

    def node_names(self, listed: Iterable[Syntax]) -> NodeNames:
        """In a name without quotes, `*` stands for any text."""
        names, patterns = set(), []
        for each in listed:
            if each.kind != "LABEL" or "*" not in each.text:
                names.add(self.node(each.text, each))
            elif any(node in NodeNames(patterns=(each.text,)) for node in self.nodes):
                patterns.append(each.text)
            else:
                raise self.missing(f"no node of these logs matches {quote(each.text)}", each)
        return NodeNames(frozenset(names), tuple(patterns))

    def number(self, token: Syntax, *, sign: int = 1) -> int | float:
        if not token.text.isdigit():
            if math.isinf(value := float(token.text)):
                raise self.error("this number is too large for a 64-bit float", token)
            return sign * value
        # Python refuses to read very long integers, and twenty digits are already too many.
        if (whole := sign * int(token.text.lstrip("0")[:20] or "0")) not in _INT64:
            raise self.error("this integer does not fit in 64 bits", token)
        return whole

    def whole_number(self, token: Syntax) -> int:
        if isinstance(value := self.number(token), float):
            raise self.error("expected a whole number", token)
        return value

    def duration_ns(self, token: Syntax) -> int:
        if token.kind != "DURATION":
            raise self.error("expected a duration such as 5m", token)
        try:
            return parse_duration(token.text)
        except ValueError as error:
            raise self.error(str(error), token) from None

    def window_ns(self, syntax: Syntax) -> tuple[int, int]:
        """Return the near and the far end of `d`, `a TO b` or `a TO INF`."""
        if syntax.kind != "window":
            if _is_infinity(syntax):
                raise self.error("leave the window out to look back for ever, or write one like 5s TO INF", syntax)
            return 0, self.duration_ns(syntax)
        near, far = syntax.parts
        ends = self.duration_ns(near), INFINITE_NS if _is_infinity(far) else self.duration_ns(far)
        if ends[0] > ends[1]:
            raise self.error(f"a window's shorter duration comes first, as in {far.text} TO {near.text}", syntax)
        return ends

    def time_ns(self, token: Syntax) -> int:
        try:
            if token.kind == "STRING":
                return parse_time(token.text.translate(PLAIN_DASHES))
            return storable(self.whole_number(token) * 10**6)
        except ValueError as error:
            unit = "" if token.kind == "STRING" else "; a number counts milliseconds since 1970"
            raise self.error(f"{error}{unit}", token) from None


def _is_infinity(syntax: Syntax) -> bool:
    return syntax.kind == "NAME" and syntax.text.upper() == "INF"


def spell(name: str) -> str:
    """Write a name as a query would have to."""
    reserved = name.upper() in ("NOT", "NULL", "TRUE", "FALSE", "NODES", "EXISTS", "FORALL")
    return name if name.isidentifier() and not reserved else "`" + name.replace("`", "``") + "`"
