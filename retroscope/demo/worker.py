"""A worker that holds a lock for the length of a lease. It goes by its own wall clock, and that is its fault.

For each line `START END` on standard input it takes the lock at START, and lets go a little before END. It answers with
when it did both by the machine's own clock, which no real cluster has.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import time

import retrolog

LOG = "lock"
MARGIN_MS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a worker that logs to RETROLOG_URL.")
    parser.add_argument("name")
    parser.add_argument("--skew-ms", type=int, default=0, help="how far its wall clock is ahead")
    options = parser.parse_args()

    def wall_ns() -> int:
        return time.time_ns() + int(options.skew_ms) * 1_000_000

    def sleep_until(time_ns: int) -> None:
        while (left_ns := time_ns - wall_ns()) > 0:
            time.sleep(left_ns / 1e9)

    try:
        node = retrolog.connect(node=options.name, wall_ns=wall_ns)
    except (ValueError, OSError) as error:
        sys.exit(f"{options.name}: {error}")
    log = node.log(LOG)
    with contextlib.suppress(BrokenPipeError):  # the demo was killed
        os.write(sys.stdout.fileno(), b"ready\n")
        for lease in sys.stdin:
            start_ns, end_ns = map(int, lease.split())
            sleep_until(start_ns)
            log.set("holds", True)
            took_ns = time.time_ns()
            sleep_until(end_ns - MARGIN_MS * 1_000_000)
            let_go_ns = time.time_ns()
            log.set("holds", False)
            os.write(sys.stdout.fileno(), b"%d %d\n" % (took_ns, let_go_ns))
    if not node.close():
        sys.exit(f"{options.name}: its log was not delivered: {node.stats().last_error}")


if __name__ == "__main__":
    main()
