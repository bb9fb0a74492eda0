"""Adds 1 to the number in a file, under a lock that etcd grants on a lease.

It prints each step. Between reading the number and writing it back, it waits for its input to end.
"""

import argparse
import fcntl
import sys
import time
from pathlib import Path

from etcd import Etcd

import retrolog

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("etcd", type=Etcd, help="its URL")
parser.add_argument("counter", type=Path)
parser.add_argument("--clock-behind-s", type=int, default=0)
parser.add_argument("--lock-the-file", action="store_true", help="also take a lock that outlasts any pause")
options = parser.parse_args()
etcd, counter = options.etcd, options.counter

node = retrolog.connect(wall_ns=lambda: time.time_ns() - options.clock_behind_s * 10**9)
log = node.log("counter")

with etcd.lock("counter", lease_s=2), counter.open() as file:
    print("has the lease", flush=True)
    if options.lock_the_file:
        fcntl.flock(file, fcntl.LOCK_EX)
    # The last holder left a token. Receiving it tells Retroscope that all its work came before ours.
    if token := etcd.get("token"):
        node.receive(token)

    log.set("updating", True)
    number = int(counter.read_text())
    print("has read", flush=True)
    sys.stdin.read()
    counter.write_text(str(number + 1))
    log.set("updating", False)

    etcd.put("token", node.send())
