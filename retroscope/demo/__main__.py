"""The demo's cluster as a service: it logs to RETROLOG_URL until SIGTERM or Ctrl-C."""

import contextlib
import itertools
import os
import signal
import sys

from retroscope.demo.cluster import CROWDS, run_cluster
from retroscope.demo.processes import DemoError


def main() -> None:
    if not (url := os.environ.get("RETROLOG_URL")):
        sys.exit("error: set RETROLOG_URL to a store's folder or to kafka://HOST:PORT/TOPIC")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            run_cluster(url, itertools.cycle(CROWDS))
    except DemoError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
