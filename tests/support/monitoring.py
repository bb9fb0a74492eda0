"""A monitor that a test advances by hand."""

from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Monitor
from retroscope.workers.control import Control
from tests.support.live import Feed


class Monitoring(Feed):
    query = "SELECT MAX(x) AS top, x FROM log WHEN top > 5"

    def start(self, query=None, saved=None):
        self.monitor = Monitor(Definition("high", query or self.query), self.store, Control(), saved)
        return self.look()

    def look(self):
        self.monitor.advance(self.store.snapshot(), self.now)
        return self.monitor.status

    def step(self, seconds, *writes, **ledger):
        self.move(seconds, *writes, **ledger)
        return self.look()
