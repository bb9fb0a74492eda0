"""RQL's values, and its operators on values, written to be read rather than to be fast.

A value is None, a bool, int, float, str or bytes, a list, a `Set`, a dict, or FAULT.
"""

import base64
import math
import operator
from fractions import Fraction


class _Fault:
    def __repr__(self):
        return "FAULT"


FAULT = _Fault()


class Set(tuple):
    """Distinct members other than NULL, in the order in which they print. Python's sets hold true equal to 1."""

    def __new__(cls, members=()):
        distinct = {rank(member): member for member in members if member is not None}
        return super().__new__(cls, (distinct[key] for key in sorted(distinct)))


def rank(value):
    """Return a key that orders values as sets print them. Two values are equal exactly when their keys are."""
    match value:
        case None:
            return (0,)
        case bool():
            return (1, value)
        case int() | float():
            return (2, value)
        case str():
            return (3, value)
        case bytes():
            return (4, value)
        case list():
            return (5, tuple(map(rank, value)))
        case Set():
            return (6, tuple(map(rank, value)))
        case dict():
            return (7, tuple(sorted((rank(name), rank(field)) for name, field in value.items())))
    raise TypeError(f"{value!r} is not a value")


def stored(value):
    """Return the value that a logged Python object stands for."""
    match value:
        case set() | frozenset():
            return Set(map(stored, value))
        case list() | tuple():
            return list(map(stored, value))
        case dict():
            return {name: stored(field) for name, field in value.items()}
    return _not_nan(value)


def shown(value):
    """Return a value as a row holds it."""
    match value:
        case list() | Set():
            return list(map(shown, value))
        case dict():
            return {name: shown(field) for name, field in value.items()}
        case bytes():
            return base64.b64encode(value).decode()
    return value


def is_number(value):
    return type(value) in (int, float)


def is_collection(value):
    return isinstance(value, list | Set)


def truth(value):
    """Return True, False, None or FAULT."""
    return value if value is None or isinstance(value, bool) else FAULT


def is_true(value):
    """Return True, False or FAULT."""
    return False if value is None else truth(value)


def any_of(values):
    return _first_present([True, FAULT, None], values, otherwise=False)


def all_of(values):
    return _first_present([False, FAULT, None], values, otherwise=True)


def _first_present(by_precedence, values, otherwise):
    truths = [truth(value) for value in values]
    return next((winner for winner in by_precedence if winner in truths), otherwise)


def apply(name, args):
    """Apply an operator that needs nothing but its arguments' values."""
    if name in ("and", "or"):
        return all_of(args) if name == "and" else any_of(args)
    if any(arg is FAULT for arg in args):
        return FAULT
    if name == "isnull":
        return args[0] is None
    if name == "set":
        return Set(args)
    if any(arg is None for arg in args):
        return None
    return _not_nan(_STRICT[name](*args))


def weighted_mean(weighted):
    """Take (number, weight) pairs, with every weight above zero."""
    if infinite := _infinite_sum([number for number, _ in weighted]):
        return _not_nan(infinite)
    return _to_float(sum(Fraction(number) * weight for number, weight in weighted) / sum(w for _, w in weighted))


def _not_nan(value):
    return None if isinstance(value, float) and math.isnan(value) else value


def _is_infinite(number):
    return number in (math.inf, -math.inf)


def _to_float(number):
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _on_numbers(function):
    return lambda *args: function(*args) if all(map(is_number, args)) else FAULT


def _arithmetic(function):
    def calculate(a, b):
        if function in (operator.truediv, operator.mod) and b == 0:
            return None
        if isinstance(a, float) or isinstance(b, float):
            return function(_to_float(a), _to_float(b))
        return _to_float(Fraction(a, b)) if function is operator.truediv else function(a, b)

    return _on_numbers(calculate)


def _can_be_ordered(values):
    return all(map(is_number, values)) or all(isinstance(value, str) for value in values)


def _ordering(function):
    return lambda a, b: function(a, b) if _can_be_ordered([a, b]) else FAULT


def _on_members(function):
    def aggregate(collection, *more):
        return function([m for m in collection if m is not None], *more) if is_collection(collection) else FAULT

    return aggregate


def _on_sets(function):
    """`function` takes the sets of the members' keys, and gives such a set or a boolean."""

    def combine(a, b):
        if not (is_collection(a) and is_collection(b)):
            return FAULT
        keys = function(set(map(rank, Set(a))), set(map(rank, Set(b))))
        return keys if isinstance(keys, bool) else Set(member for member in (*a, *b) if rank(member) in keys)

    return combine


def _infinite_sum(numbers):
    """Return an infinity or NaN if the sum is one, and 0 if it is finite."""
    return sum(filter(_is_infinite, numbers))


def _sum(members):
    if not all(map(is_number, members)):
        return FAULT
    if all(isinstance(member, int) for member in members):
        return sum(members)
    return _not_nan(_infinite_sum(members) or _to_float(sum(map(Fraction, members))))


def _kth(members, k):
    if type(k) is not int or not _can_be_ordered(members):
        return FAULT
    return sorted(members, reverse=True)[k - 1] if 1 <= k <= len(members) else None


def _flatten(members):
    return Set(inner for member in members for inner in member) if all(map(is_collection, members)) else FAULT


def _item(owner, position):
    if isinstance(owner, dict) and isinstance(position, str):
        return owner.get(position)
    if isinstance(owner, list) and type(position) is int and 0 <= position < len(owner):
        return owner[position]
    return None


_STRICT = {
    "neg": _on_numbers(operator.neg),
    "abs": _on_numbers(abs),
    "floor": _on_numbers(lambda number: number if _is_infinite(number) else math.floor(number)),
    "ceil": _on_numbers(lambda number: number if _is_infinite(number) else math.ceil(number)),
    "not": lambda value: not value if isinstance(value, bool) else FAULT,
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "%": _arithmetic(operator.mod),
    "=": lambda a, b: rank(a) == rank(b),
    "!=": lambda a, b: rank(a) != rank(b),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "item": _item,
    "asset": lambda value: Set(value) if isinstance(value, list) else value,
    "collect": _on_members(Set),
    "flatten": _on_members(_flatten),
    "count": _on_members(len),
    "cardinality": _on_members(lambda members: len(Set(members))),
    "sum": _on_members(_sum),
    "avg": _on_members(lambda members: apply("/", [_sum(members), len(members)])),
    "min": _on_members(lambda members: _kth(members, len(members))),
    "max": _on_members(lambda members: _kth(members, 1)),
    "kth": _on_members(_kth),
    "union": _on_sets(operator.or_),
    "intersect": _on_sets(operator.and_),
    "except": _on_sets(operator.sub),
    "subset": _on_sets(operator.le),
    "propersubset": _on_sets(operator.lt),
    "in": lambda value, members: rank(value) in map(rank, members) if is_collection(members) else FAULT,
}
