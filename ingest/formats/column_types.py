"""One type for a whole column of text cells: integers, floats, booleans or text."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.ingest.formats.batch import Indices, lengths
from retroscope.ingest.formats.errors import TOO_BIG, BadCell, first_fault, refuse, show

# No leading zero: 007 is an id.
_INT = r"[-+]?(0|[1-9]\d*)"
_FLOAT = rf"({_INT}(\.\d*)?|[-+]?\.\d+)(e[-+]?\d+)?"
_HEX = "0x0*[0-7]?[0-9a-f]{1,15}"  # as far as a signed integer goes
_WIDE_HEX = "0x[0-9a-f]+"
_NOT_FINITE = r"[-+]?(nan|inf|infinity)"
_BOOL = "true|false"
_YES, _NO = "true|t|yes|y|on|1", "false|f|no|n|off|0"
_WHOLE = r"[-+−]?\d+([.,]0*)?"
_DECIMAL_COMMA = rf"{_INT},\d+(e[-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{0,2}([,' \x{a0}\x{202f}’]\d{3})+([.,]\d+)?|[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+"
_ONE_GROUP = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_ACCOUNTING = r"\([\d.]+\)|[\d.]+-"
_OTHER_DIGITS = r"[-+－]?[^\P{Nd}0-9]+([.,．٫][^\P{Nd}0-9]+)?"
_NO_VALUE = r"n/?a|null|none|nil|\\n|[-–—?]|#[a-z/0]+[!?]?"
_EXACT_IN_FLOAT = 2**53
_SHORT_INT = r"[-+]?(0|[1-9]\d{0,14})"
_DRESSED = f"{_DECIMAL_COMMA}|{_GROUPED}|{_ACCOUNTING}|{_OTHER_DIGITS}"
# A cell is of the first form that it matches, or of one more if it matches none.
_FORMS: tuple[str, ...] = (
    _SHORT_INT,
    _INT,
    _ONE_GROUP,
    _FLOAT,
    _DECIMAL_COMMA,
    _BOOL,
    _NOT_FINITE,
    _DRESSED,
    _NO_VALUE,
)
_FORMS += (_HEX, _WIDE_HEX)
_MOST_DECIMALS = 20
_GRADES = 3 * 2 * (_MOST_DECIMALS + 1)
SHAPES = _GRADES * (len(_FORMS) + 1)


class Typed(NamedTuple):
    kind: str  # a value column of `blockstore.writes.SCHEMA`
    doubt: BadCell | None = None  # a cell that decided the type in a way that the user may not expect


def type_column(texts: pa.Array, separator: str) -> Typed:
    """Type cells of which none is empty, or raise `BadCell`. The first cell of each of the `shapes` will do.

    Numbers in another dress are refused, since as text they would equal no number and a check would pass in silence.
    """
    cells = pc.replace_substring(texts, "−", "-")
    hexadecimal = _match(cells, _HEX)
    if _all(pc.or_(_match(cells, _INT), hexadecimal)):
        refuse(_too_big(cells), cells, TOO_BIG)
        return Typed("int")
    if _all(_match(cells, f"{_INT}|{_WIDE_HEX}")):
        wide = pc.and_not(_match(cells, _WIDE_HEX), hexadecimal)
        return Typed("text", first_fault(wide, cells, "does not fit an integer, so the whole column was read as text"))
    booleans = _match(cells, _BOOL)
    if _all(booleans):
        return Typed("bool")
    numbers = _match(cells, _FLOAT)
    plain = pc.or_(numbers, _match(cells, _NOT_FINITE)) if _any(numbers) else booleans
    if _all(plain):
        _check_floats(cells)
        return Typed("float", _doubt_points(cells) if separator == ";" else None)
    # Spreadsheets that separate with semicolons do so because the comma is their decimal mark.
    if separator == ";" and _has_decimal_commas(cells):
        doubt = first_fault(_match(cells, _DECIMAL_COMMA), cells, "was read with a decimal comma")
        _check_floats(pc.replace_substring(cells, ",", "."))
        return Typed("float", doubt)
    if _any(hexadecimal) and _all(pc.invert(pc.and_not(numbers, _match(cells, _INT)))):
        plain = numbers = pc.or_(numbers, hexadecimal)
    odd = pc.invert(plain)
    dressed = _match(cells, _DRESSED)
    if _all(pc.or_(plain, pc.or_(dressed, _match(cells, _NO_VALUE)))):
        advice = "Write it like -1234.5, with a decimal point and no grouping, or give --type NAME=text"
        refuse(dressed, texts, f"is not a plain number. {advice}")
        if _any(plain):
            among = "numbers" if _any(numbers) else "booleans"
            refuse(odd, texts, f"stands among {among}. If it means no value, give it to --null. Or give --type")
    kind = "a number" if _any(numbers) else "a boolean"
    doubt = first_fault(odd, texts, f"is not {kind}, so the whole column was read as text") if _any(plain) else None
    return Typed("text", doubt)


def shapes(texts: pa.Array) -> Indices:
    """Number the cells, below `SHAPES`, so that `type_column` and `doubt_padding` treat those of one number alike."""
    cells = pc.replace_substring(texts, "−", "-")
    found = np.full(len(cells), _GRADES * len(_FORMS))
    left = np.arange(len(cells))
    for number, form in enumerate(_FORMS):
        if not len(left):
            break
        matches = _match(cells, form)
        chosen = matches.to_numpy(zero_copy_only=False)
        if chosen.any():
            found[left[chosen]] = _GRADES * number + _grades(cells.filter(matches), form)
            cells, left = cells.filter(~chosen), left[~chosen]
    return found


def _grades(cells: pa.Array, form: str) -> Indices:
    """Tell apart the cells of one form that differ in what they fit, in their decimal mark or in their decimals."""
    marks = []
    if form == _INT:
        marks = [_beyond(cells, _EXACT_IN_FLOAT, _EXACT_IN_FLOAT), _beyond(cells, 2**63 - 1, 2**63)]
    elif form == _ONE_GROUP:
        marks = [pc.match_substring(cells, ",")]
    elif form in (_FLOAT, _DECIMAL_COMMA):
        marks = [pc.is_inf(convert(cells, "float"))]
    grades = sum((mark.to_numpy(zero_copy_only=False) for mark in marks), np.zeros(len(cells), np.int64))
    if form in (_ONE_GROUP, _FLOAT, _DECIMAL_COMMA):
        widths, is_padded = _decimals(cells)
        grades += 3 * (2 * np.minimum(widths, _MOST_DECIMALS) + is_padded)
    return grades


def _decimals(cells: pa.Array) -> tuple[Indices, NDArray[np.bool_]]:
    """Count each number's decimals, as 0 if it has an exponent, and tell whether the last is a needless 0."""
    rest = pc.ascii_ltrim(cells, "+-0123456789")
    widths = np.where(lengths(pc.ascii_ltrim(rest, ".,0123456789")), 0, np.maximum(lengths(rest) - 1, 0))
    return widths, (widths > 1) & pc.ends_with(cells, "0").to_numpy(zero_copy_only=False)


def convert(texts: pa.Array, kind: str) -> pa.Array:
    """Turn cells into the integers, floats or booleans that `type_column` found their column to hold."""
    if kind == "bool":
        return _match(texts, "true")
    cells = pc.replace_substring(texts, "−", "-")
    if kind == "int":
        # Arrow reads hexadecimal too, but no more than 16 digits of it.
        return pc.replace_substring_regex(cells, r"^\+|^(0[xX])0*(.)", r"\1\2").cast(pa.int64())
    return pc.replace_substring(cells, ",", ".").cast(pa.float64())


def convert_as(texts: pa.Array, kind: str, separator: str) -> pa.Array:
    """Turn cells into the integers, floats or booleans that --type asks for, or raise `BadCell`. Nulls stay."""
    cells = pc.replace_substring(pc.utf8_trim_whitespace(texts), "−", "-")
    advice = "Correct it, or change --type. If it means no value, give it to --null"
    if kind == "bool":
        refuse(pc.invert(_match(cells, f"{_YES}|{_NO}")), texts, f"is not a boolean. {advice}")
        return _match(cells, _YES)
    if kind == "int":
        cells = pc.replace_substring_regex(cells, r"^([-+]?)0*(\d+)(?:\.0*)?$", r"\1\2")
        refuse(pc.invert(_match(cells, f"{_INT}|{_WIDE_HEX}")), texts, f"is not an integer. {advice}")
        refuse(_too_big(cells), texts, TOO_BIG)
        return convert(cells, kind)
    if separator == ";":
        cells = pc.replace_substring(cells, ",", ".")
    cells = pc.replace_substring_regex(cells, r"^([-+]?)0+(\d)", r"\1\2")
    refuse(pc.invert(_match(cells, f"{_FLOAT}|{_NOT_FINITE}")), texts, f"is not a number like -1234.5. {advice}")
    floats = convert(cells, kind)
    refuse(pc.and_not(pc.is_inf(floats), _match(cells, _NOT_FINITE)), texts, f"is too large for a float. {advice}")
    return floats


def merged_spellings(texts: pa.Array, kind: str) -> BadCell | None:
    """Find a cell that would equal an earlier one which is written differently.

    Floats are refused, since 3.1 and 3.10 may be versions. Other pairs, like 1 and 1.0, are returned as a doubt.
    """
    doubt = None
    firsts: dict[object, str] = {}
    for index, (text, value) in enumerate(zip(texts.to_pylist(), convert(texts, kind).to_pylist(), strict=True)):
        if (first := firsts.setdefault(value, text)) != text:
            both = f"{show(text)} and {show(first)}"
            if kind == "float" and not _all(_match(pa.array([first, text]), _WHOLE)):
                advice = "Keep them apart with --type NAME=text, or allow it with --type NAME=float"
                raise BadCell(f"{both} would be the same number. {advice}", index)
            doubt = doubt or BadCell(f"{both} were read as the same value; --type NAME=text keeps them apart", index)
    return doubt


def doubt_padding(texts: pa.Array) -> BadCell | None:
    """Find a float that ends in a needless 0 though the column has no fixed width, as a version like 3.10 does."""
    widths, is_padded = _decimals(texts)
    problem = "was read as a float, like 3.10 as 3.1; --type NAME=text keeps such numbers apart"
    return first_fault(pa.array(is_padded), texts, problem) if len(np.unique(widths[widths > 0])) > 1 else None


def could_be_typed(texts: pa.Array) -> pa.Array:
    """Mark the cells that are numbers or booleans."""
    return _match(pc.replace_substring(texts, "−", "-"), f"{_FLOAT}|{_DECIMAL_COMMA}|{_HEX}|{_BOOL}")


def spell_numbers(texts: pa.Array) -> bool:
    """Tell whether every text would be a number in a CSV cell."""
    return _all(_match(texts, f"{_FLOAT}|{_HEX}"))


def _has_decimal_commas(cells: pa.Array) -> bool:
    """Tell whether all are numbers, and some comma among them cannot be one that groups thousands."""
    commas = _match(cells, _DECIMAL_COMMA)
    return _all(pc.or_(commas, _match(cells, _INT))) and _any(pc.and_not(commas, _match(cells, _ONE_GROUP)))


def _doubt_points(cells: pa.Array) -> BadCell | None:
    grouped = _match(cells, _ONE_GROUP)
    could_group = _all(pc.or_(grouped, _match(cells, _INT)))
    return first_fault(grouped, cells, "was read with a decimal point") if could_group else None


def _check_floats(cells: pa.Array) -> None:
    rounded = pc.and_(_match(cells, _INT), _beyond(cells, _EXACT_IN_FLOAT, _EXACT_IN_FLOAT))
    refuse(rounded, cells, "would be rounded in a column of floats. Allow it with --type NAME=float")
    floats = cells.cast(pa.float64())
    overflowed = pc.and_not(pc.is_inf(floats), _match(cells, _NOT_FINITE))
    refuse(overflowed, cells, "is too large for a float. Correct it, or give --type NAME=text")


def _too_big(integers: pa.Array) -> pa.Array:
    return pc.and_not(pc.or_(_beyond(integers, 2**63 - 1, 2**63), _match(integers, _WIDE_HEX)), _match(integers, _HEX))


def _beyond(integers: pa.Array, above: int, below: int) -> pa.Array:
    """Mark the integers greater than `above` or less than `-below`. Compared as text, any length will do."""
    digits = pc.ascii_ltrim(integers, "+-")
    width = len(str(above))
    limit = pc.if_else(pc.starts_with(integers, "-"), str(below), str(above))
    return pc.or_(pc.greater(pc.binary_length(digits), width), pc.greater(pc.ascii_lpad(digits, width, "0"), limit))


def _match(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)


def _all(marks: pa.Array) -> bool:
    return bool(pc.all(marks).as_py())


def _any(marks: pa.Array) -> bool:
    return bool(pc.any(marks).as_py())
