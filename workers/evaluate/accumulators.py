"""The state of running aggregates of machine words. All is in the subset that `workers.jit` compiles.

Each function works on one group's part of a flat table, which starts at `base`, and has room for `width` members.
"""

from __future__ import annotations

from typing import Any

from retroscope.workers.scan.batch import MISSING, Array

END = -1
MOST_PARTS = 44  # floats span 2098 bits, a tidy part covers 53, and a write adds two parts
_UNTIDY = 4
_MIXER = 0x5851F42D4C957F2D

# A tree finds the greatest code. Each inner place has the greatest of its children, and the members come last. After
# them, each inner place has a count of the children that hold its code. So most writes only change one count, and at
# worst a write looks at all the children on each level. Negated codes give the least.
_CHILDREN = 128


def tree_size(width: int) -> int:
    return 2 * _inner(width) + width


def _inner(width: int) -> int:
    return 1 if width <= _CHILDREN else (width + _CHILDREN - 3) // (_CHILDREN - 1)


def put_best(tree: Array, base: int, width: int, rank: int, code: int) -> None:
    place = _inner(width) + rank
    counts = base + _inner(width) + width
    old = tree[base + place]
    tree[base + place] = code
    while place:
        place = 0 if width <= _CHILDREN else (place - 1) // _CHILDREN
        best, holders = tree[base + place], 1
        if code == best:
            tree[counts + place] += old != best
            return
        if code < best:
            if old != best:
                return
            tree[counts + place] -= 1
            if tree[counts + place]:
                return
            first = base + _CHILDREN * place + 1
            last = min(first + _CHILDREN, counts)
            code, holders = MISSING, 0
            for child in range(first, last):
                code = max(code, tree[child])
            for child in range(first, last):
                holders += tree[child] == code
        tree[base + place], tree[counts + place], old = code, holders, best


def take_best(tree: Array, base: int, width: int) -> int:
    """Remove a member with the greatest code, and return its rank."""
    place = 0
    while place < _inner(width):
        place = _CHILDREN * place + 1
        while tree[base + place] != tree[base]:
            place += 1
    put_best(tree, base, width, place - _inner(width), MISSING)
    return place - _inner(width)


def put_ranked(top: Array, rest: Array, base: int, width: int, rank: int, code: int) -> int:
    """For KTH, the k greatest codes are negated in `top`, and the others in `rest`. Returns how `top` has grown."""
    was_in_top = top[base + _inner(width) + rank] != MISSING
    is_in_top = code > rest[base] if was_in_top else (top[base] != MISSING and code > -top[base])
    if is_in_top or was_in_top:
        put_best(top, base, width, rank, -code if is_in_top else MISSING)
    if not (is_in_top and was_in_top):
        put_best(rest, base, width, rank, MISSING if is_in_top else code)
    return int(is_in_top) - int(was_in_top)


def kth_code(top: Array, rest: Array, sizes: Array, group: int, base: int, width: int, k: int) -> Any:
    while sizes[group] < k and rest[base] != MISSING:
        code = rest[base]
        put_best(top, base, width, take_best(rest, base, width), -code)
        sizes[group] += 1
    while sizes[group] > k and k > 0:
        code = top[base]
        put_best(rest, base, width, take_best(top, base, width), -code)
        sizes[group] -= 1
    return -top[base] if sizes[group] == k and k > 0 else MISSING


# For CARDINALITY, members are chained by the hash of their value, so memory does not grow with past values. A value is
# `columns` codes, and is NULL if the first is. `links` has 4 * width heads, and then each member's two neighbours.


def put_distinct(held: Array, links: Array, group: int, width: int, rank: int, fresh: Array, columns: int) -> int:
    """Give a member the value in `fresh`, and return the change in the number of distinct values."""
    values, heads = group * width * columns, group * width * 6
    own, neighbours = values + rank * columns, heads + 4 * width
    differs, change = 0, 0
    for column in range(columns):
        differs |= held[own + column] != fresh[column]
    if not differs or (held[own] == MISSING and fresh[0] == MISSING):
        return 0
    if held[own] != MISSING:
        head = heads + _bucket(held, own, columns, 4 * width)
        before, after = links[neighbours + 2 * rank], links[neighbours + 2 * rank + 1]
        links[head if before == END else neighbours + 2 * before + 1] = after
        if after != END:
            links[neighbours + 2 * after] = before
        change -= _is_alone(held, values, own, columns, links, neighbours, links[head])
    for column in range(columns):
        held[own + column] = fresh[column]
    if held[own] != MISSING:
        head = heads + _bucket(held, own, columns, 4 * width)
        after = links[head]
        change += _is_alone(held, values, own, columns, links, neighbours, after)
        links[neighbours + 2 * rank], links[neighbours + 2 * rank + 1], links[head] = END, after, rank
        if after != END:
            links[neighbours + 2 * after] = rank
    return change


def _bucket(held: Array, own: int, columns: int, buckets: int) -> int:
    mixed = 0
    for column in range(columns):
        mixed = (mixed ^ held[own + column] ^ (held[own + column] >> 32)) * _MIXER
    return ((mixed >> 33) & 0x7FFFFFFF) * buckets >> 31


def _is_alone(held: Array, values: int, own: int, columns: int, links: Array, neighbours: int, other: int) -> int:
    """Return 1 if no member of the chain from `other` has the value at `own`."""
    alone = 1
    while other != END and alone:
        alone = 0
        for column in range(columns):
            alone |= held[values + other * columns + column] != held[own + column]
        other = links[neighbours + 2 * other + 1]
    return alone


# An exact sum of floats is kept as floats whose bits do not overlap, smallest first (Shewchuk's expansions), and is
# rounded once. `parts[base]` is their number. `spare` has room for 2 * MOST_PARTS.


def add_exactly(parts: Array, base: int, spare: Array, value: float) -> None:
    count = _grow(parts, base + 1, int(parts[base]), value)
    if count > _UNTIDY:
        # Restate the total as its rounding, the rounding of what is left, and so on.
        for place in range(count):
            spare[place] = parts[base + 1 + place]
        left, count = count, 0
        while left:
            count += 1
            parts[base + MOST_PARTS - count] = _rounded(spare, 0, left)
            left = _grow(spare, 0, left, -parts[base + MOST_PARTS - count])
        for place in range(count):
            parts[base + 1 + place] = parts[base + MOST_PARTS - count + place]
    parts[base] = float(count)


def exact_total(parts: Array, base: int) -> float:
    return _rounded(parts, base + 1, int(parts[base]))


def _grow(parts: Array, first: int, count: int, value: float) -> int:
    kept = 0
    for place in range(count):
        part = parts[first + place]
        total = value + part
        from_part = total - value
        lost = (value - (total - from_part)) + (part - from_part)
        parts[first + kept] = lost
        kept += lost != 0
        value = total
    parts[first + kept] = value
    return kept + (value != 0)


def _rounded(parts: Array, first: int, count: int) -> float:
    total, lost = 0.0, 0.0
    while count and lost == 0:
        count -= 1
        before = total
        total = before + parts[first + count]
        lost = parts[first + count] - (total - before)
    # What looked like a tie is none if the parts below lean the same way.
    if count and (lost < 0) == (parts[first + count - 1] < 0) and (total + 2 * lost) - total == 2 * lost:
        total += 2 * lost
    return total
