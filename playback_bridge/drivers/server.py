"""The loop that answers requests: one JSON object a line, each way."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import json
import os
import select
import sys
import threading
import time

from .engine import Rejected
from .results import run_job

_GRACE_S = 20


def serve(engine_name: str) -> None:
    faulthandler.enable(all_threads=False)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what an engine prints must not pass for an answer
    threading.Thread(target=_exit_when_abandoned, daemon=True).start()
    with contextlib.ExitStack() as stack:
        for line in sys.stdin.buffer:
            request = json.loads(line)
            try:
                if request["op"] == "hello":
                    role = "catalog" if request.get("record") else "engine"
                    party = importlib.import_module(f"{__package__}.{engine_name}_{role}").connect(request)
                    stack.callback(party.close)
                    answer = {"protocol": 1, "name": party.name, "version": party.version, "runs": True}
                elif request["op"] == "run":
                    answer = run_job(party, request["script"])
                else:
                    answer = getattr(party, request["op"])(request)
            except Rejected as rejected:
                answer = rejected.answer
            except ImportError as error:
                answer = Rejected(f"{sys.executable} cannot import the engine: {error}").answer
            answers.write(json.dumps(answer) + "\n")
            answers.flush()


def _exit_when_abandoned() -> None:
    """A hung engine would otherwise outlive a worker that was killed."""
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    poll.poll()
    time.sleep(_GRACE_S)
    os._exit(1)
