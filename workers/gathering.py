"""From the pages of all the shards, in order, to a query's rows and totals."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from retroscope.blockstore.reader import Damage
from retroscope.rql.plan import Plan
from retroscope.rql.tree import Episodes, Summary
from retroscope.workers import joining
from retroscope.workers.pages import Page, Piece
from retroscope.workers.rows import Row, error_of, ordered, row_of


class Gathering:
    """The totals are final once `rows` has been read to its end."""

    def __init__(self, plan: Plan, horizon: int) -> None:
        """An episode that is still open lasts to `horizon`."""
        self._plan = plan
        self._horizon = horizon
        self.cuts_examined = self.cuts_matched = 0
        self.damage: dict[str, Damage] = {}
        self.stopped_at: int | None = None  # the time of the row at which LIMIT ended the search
        self._has_piece = False

    @property
    def matched(self) -> bool:
        """Whether the query found what it asks for: a matching cut, or an episode that is long enough."""
        return self._has_piece if isinstance(self._plan.query.shape, Episodes) else self.cuts_matched > 0

    def rows(self, pages: Iterable[Page]) -> Iterator[Row]:
        query = self._plan.query
        rows: Iterable[Row] = self._joined(pages) if query.shape else self._matches(pages)
        if query.order:
            rows = ordered(rows, query.order, query)
        for number, row in enumerate(rows):
            if query.limit is None or number < query.limit:
                for failure in row.failures.values():
                    raise error_of(failure, query)
                yield row

    def _count(self, page: Page) -> None:
        self.damage.update((damage.path, damage) for damage in page.damage)
        if page.failure:
            raise error_of(page.failure, self._plan.query)
        self.cuts_examined += page.examined
        self.cuts_matched += page.matched

    def _matches(self, pages: Iterable[Page]) -> Iterator[Row]:
        query = self._plan.query
        wanted = query.limit if query.stops_at_limit else None
        for page in pages:
            if wanted is not None and self.cuts_matched + page.matched >= wanted:
                last = page.matches[wanted - self.cuts_matched - 1]
                page.matches = [match for match in page.matches if match.time <= last.time]
                page.examined, page.matched, self.stopped_at = last.examined, len(page.matches), last.time
            self._count(page)
            yield from (row_of(match, self._plan) for match in page.matches)
            if self.stopped_at is not None:
                return

    def _joined(self, pages: Iterable[Page]) -> Iterator[Row]:
        joiner, query = joining.Joiner(self._plan), self._plan.query

        def pieces() -> Iterator[Piece]:
            for page in pages:
                self._count(page)
                yield from joiner.add(page)
            yield from joiner.finish(self._horizon)

        for piece in pieces():
            self._has_piece = True
            yield joining.row_of(piece, self._plan, self._horizon)
        if not self._has_piece and query.shape == Summary() and not query.per_key:
            yield joining.row_of(None, self._plan, self._horizon)
