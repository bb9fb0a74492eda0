"""A result's first rows as a table for a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from retroscope.output.text import show_value
from retroscope.output.wide import wide_cells, wide_columns
from retroscope.rql.columns import Column
from retroscope.workers.rows import ABSENT, Rows

if TYPE_CHECKING:
    from retroscope.api.results import Result

_MOST_COLUMNS = 40
_LONGEST_CELL = 200


def html_table(result: Result, rows: Rows, columns: Sequence[Column], nodes: Sequence[str], *, has_more: bool) -> str:
    names = [column.name for column in wide_columns(columns, nodes)]
    lines = zip(*wide_cells(rows, columns, nodes)[:_MOST_COLUMNS], strict=True)
    body = "".join(_line("td", map(_text, line)) for line in lines)
    notes = [f"{result.cuts_matched:,} of {result.cuts_examined:,} cuts match."]
    notes += [f"These are the first {len(rows)} rows."] * has_more
    notes += [f"These are the first {_MOST_COLUMNS} of {len(names):,} columns."] * (len(names) > _MOST_COLUMNS)
    warnings = "".join(f"<li>{escape(warning)}</li>" for warning in result.warnings)
    caveat = "" if result.complete else f"<p><strong>Incomplete:</strong></p><ul>{warnings}</ul>"
    head = _line("th", names[:_MOST_COLUMNS])
    return f"{caveat}<table><thead>{head}</thead><tbody>{body}</tbody></table><p>{' '.join(notes)}</p>"


def _line(tag: str, texts: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"


def _text(value: Any) -> str:
    text = "" if value is None or value is ABSENT else show_value(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
