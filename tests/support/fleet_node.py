"""A node that ticks without pause, and takes each line of its input as its role. It answers once that is stored."""

import signal
import sys
import threading
import time

import retrolog


def tick(log):
    while True:
        log.set("tick", True)
        time.sleep(0.05)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with retrolog.connect(sys.argv[1], node=sys.argv[2]) as node:
        threading.Thread(target=tick, args=[node.log("fleet")], daemon=True).start()
        for line in sys.stdin:
            node.log("fleet").set("role", line.strip())
            print(node.flush(timeout_s=60), flush=True)
