"""The codes that colour text on a terminal, which are no part of a value or a name."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.writes import LABEL

_CODE = re.compile(r"\x1b\[[0-9;:]*[mK]|\x1b\(B")
_ESCAPE = re.compile(r"\x1b|\\x\{?0*1[bB]|\\033")


def without_colour(text: str) -> str:
    return _CODE.sub("", text)


def without_colours(column: pa.Array) -> pa.Array:
    """Clean a column of texts or labels. Any other is returned as it is."""
    texts = column.dictionary if column.type == LABEL else column
    if texts.type != pa.string() or not pc.any(pc.match_substring(texts, "\x1b")).as_py():
        return column
    return pc.replace_substring_regex(column.cast(pa.string()), _CODE.pattern, "").cast(column.type)


def names_escape(pattern: str) -> bool:
    """Tell whether a regular expression looks for the codes itself."""
    return bool(_ESCAPE.search(pattern))
