"""The pytest plugin. Every pytest run of the environment imports it, so the engine is loaded only by a query."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from retroscope.output.table import Table
    from retroscope.workers.rows import Row

__all__ = ["Recording"]

_CONTEXT_EVENTS = 5


class Recording:
    """A test's own store, and assertions over all that has been logged to it so far."""

    def __init__(self, url: str) -> None:
        self.url = url

    def env(self, node: str) -> dict[str, str]:
        """Return the environment for a subprocess that is this node."""
        return {**os.environ, "RETROLOG_URL": self.url, "RETROLOG_NODE": node, "RETROLOG_DURABLE": "1"}

    def never(self, query: str) -> None:
        """Fail, and show the first match, unless the answer is complete and no cut matches."""
        __tracebackhide__ = True
        self._expect(query, to_match=False)

    def sometimes(self, query: str) -> None:
        """Fail unless the answer is complete and some cut matches."""
        __tracebackhide__ = True
        self._expect(query, to_match=True)

    def _expect(self, query: str, *, to_match: bool) -> None:
        __tracebackhide__ = True
        if lines := self._objections(query, to_match=to_match):
            from retroscope.output.text import printable

            asked = f"query: {query.strip()}".splitlines()
            shown = map(printable, [*lines, "", *asked, f"store: {self.url}"])
            pytest.fail(f"{'sometimes' if to_match else 'never'}: " + "\n".join(shown))

    def _objections(self, query: str, *, to_match: bool) -> list[str]:
        import retroscope
        from retroscope.output.summary import caveats
        from retroscope.output.table import Table
        from retroscope.output.text import count

        if not any(Path(self.url).iterdir()):
            return ["no process has connected to the store; was one started with the test's environment?"]
        try:
            with retroscope.open(self.url).stream(query, explain_match=True, context=_CONTEXT_EVENTS) as stream:
                first = next(iter(stream), None)
                stream.only_count()
        except (retroscope.QueryError, retroscope.StoreError) as error:
            return f"the query cannot be answered: {error}".splitlines()
        cuts = count(stream.cuts_examined, "cut")
        missing = [line.plain for line in caveats(stream)]
        if stream.matched and not to_match:
            shown = _lines(Table(stream.columns, stream.nodes, None), first)
            return [f"the query matches {stream.cuts_matched:,} of {cuts}", "", *shown, *missing]
        if missing:
            return missing
        if not stream.cuts_examined:
            return ["the query examined no cut, which proves nothing"]
        return [f"the query finds no match in {cuts}"] if to_match and not stream.matched else []


def _lines(table: Table, row: Row | None) -> list[str]:
    pages = table.pages([] if row is None else [row])
    return ["".join(part.text for part in line) for page in pages for line in page]


@pytest.fixture(name="retroscope")
def recording(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Recording:
    """An empty store to which the test and its subprocesses log durably, with `never(RQL)` and `sometimes(RQL)`."""
    url = str(tmp_path_factory.mktemp("retroscope"))
    monkeypatch.setenv("RETROLOG_URL", url)
    monkeypatch.setenv("RETROLOG_DURABLE", "1")
    return Recording(url)
