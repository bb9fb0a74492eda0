"""From the pages of all the shards, in order, to a query's rows and totals."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator

from retroscope.blockstore.reader import Damage
from retroscope.rql.physical import Plan
from retroscope.rql.tree import Episodes, Order
from retroscope.workers.causal.window import Times, joined
from retroscope.workers.rows import Rows
from retroscope.workers.sinks import joining
from retroscope.workers.sinks.ordering import Row, error_of, ordered
from retroscope.workers.sinks.pages import Matches, Page, Piece
from retroscope.workers.sinks.rows import VALUES_IN_FIRST_PAGE
from retroscope.workers.sinks.summaries import Bucket, summary_of


class Collector:
    """The totals are final once `batches` has been read to its end."""

    def __init__(self, plan: Plan, horizon: int, pause: Callable[[], None]) -> None:
        """An episode that is still open lasts to `horizon`."""
        self._plan = plan
        self._horizon = horizon
        self._pause = pause
        self._batch_rows = VALUES_IN_FIRST_PAGE // plan.values_in_row + 1
        self.cuts_examined = self.cuts_matched = 0
        self.damage: dict[str, Damage] = {}
        self.undecided: Times | None = None
        self.stopped_at: int | None = None  # the time of the row at which LIMIT ended the search
        self._has_episode = False

    @property
    def matched(self) -> bool:
        """Whether the query found what it asks for: a matching cut, or an episode that is long enough."""
        return self._has_episode if isinstance(self._plan.query.shape, Episodes) else self.cuts_matched > 0

    def batches(self, pages: Iterable[Page]) -> Iterator[Rows]:
        """Yield the rows, of which no batch is empty. A type error in one is raised after the rows before it."""
        query = self._plan.query
        found = self._joined(pages) if query.shape else self._matches(pages)
        left = query.limit
        for batch in self._sorted(found, query.order) if query.order else found:
            rows = batch.rows if left is None else batch.rows[:left]
            failed = min((at for at in batch.failures if at < len(rows)), default=None)
            if len(rows := rows[:failed]):
                yield rows
            if failed is not None:
                raise error_of(next(iter(batch.failures[failed].values())), query)
            left = None if left is None else left - len(rows)

    def _sorted(self, batches: Iterable[Matches], order: Order) -> Iterator[Matches]:
        query = self._plan.query
        rows = ((cells, batch.failures.get(at, {})) for batch in batches for at, cells in enumerate(batch.rows.dicts()))
        return self._batched(ordered((Row(cells, None, None, failures) for cells, failures in rows), order, query))

    def _batched(self, rows: Iterable[Row]) -> Iterator[Matches]:
        names = [*(column.name for column in self._plan.columns), *["why"] * bool(self._plan.why)]
        rows = iter(rows)
        while some := list(itertools.islice(rows, self._batch_rows)):
            failures = {at: row.failures for at, row in enumerate(some) if row.failures}
            yield Matches(Rows.of([row.cells for row in some], names), failures, [])

    def _count(self, page: Page) -> None:
        self.damage.update((damage.path, damage) for damage in page.damage)
        self.undecided = joined(self.undecided, page.undecided)
        if page.failure:
            raise error_of(page.failure, self._plan.query)
        self.cuts_examined += page.examined
        self.cuts_matched += page.matched

    def _matches(self, pages: Iterable[Page]) -> Iterator[Matches]:
        wanted = self._plan.query.limit if self._plan.stops_at_limit else None
        for page in pages:
            if page.matches and wanted is not None and self.cuts_matched + page.matched >= wanted:
                times, last = page.matches.times(), wanted - self.cuts_matched - 1
                self.stopped_at = int(times[last])
                page.examined, page.matched = page.matches.examined[last], int((times <= self.stopped_at).sum())
            self._count(page)
            if page.matches:
                yield page.matches
            if self.stopped_at is not None:
                return

    def _joined(self, pages: Iterable[Page]) -> Iterator[Matches]:
        if self._plan.query.summary:
            for rows in self._summaries(pages):
                yield from self._batched(rows)
            return
        for pieces in self._episodes(pages):
            for at in range(0, len(pieces), self._batch_rows):
                self._has_episode = True
                yield joining.batch_of(pieces[at : at + self._batch_rows], self._plan, self._horizon)

    def _episodes(self, pages: Iterable[Page]) -> Iterator[list[Piece]]:
        joiner = joining.Joiner(self._plan)
        for page in pages:
            self._count(page)
            yield joiner.add(page)
        yield joiner.finish(self._horizon)

    def _summaries(self, pages: Iterable[Page]) -> Iterator[Iterator[Row]]:
        summary = summary_of(self._plan)
        assert summary

        def row_of(bucket: Bucket) -> Row:
            self._pause()  # one long wait between two cuts can make very many
            self._has_episode |= bucket.count > 0
            return summary.row_of(bucket)

        for page in pages:
            self._count(page)
            yield map(row_of, summary.add(page, self._horizon))
        yield map(row_of, summary.finish(self._horizon))
