"""A candidate that speaks the playback protocol, and fails as each script tells it to."""

import json
import os
import signal
import sys
import time

name, notes = sys.argv[1:]


def compile_job(request):
    with open(notes, "a") as file:  # noqa: PTH123
        file.write(json.dumps([os.getpid(), request["job"]]) + "\n")
    whose, _, fault = request["script"].partition(":")
    fault, _, detail = fault.partition(" ") if whose in (name, "all") else ("", "", "")
    if fault == "crash":
        print(f"#0 {id(request):#x} in reorder_joins /src/{os.getpid()}/joins.c:12", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    while fault == "hang" or (fault == "wait" and not os.path.exists(detail)):  # noqa: PTH110
        time.sleep(0.02)
    if fault == "babble":
        return "not an object"
    if fault == "error":
        return {"status": "error", "error": detail}
    made = {"plan": detail if fault == "plan" else "SCAN", "columns": [detail if fault == "columns" else "a INT"]}
    return {"status": "ok", **made, "compile_ms": 50 if fault == "slow" else 1}


for request in map(json.loads, sys.stdin):
    greeting = {"protocol": 1, "name": name, "version": f"{name} 1.0"}
    answer = compile_job(request) if request["op"] == "compile" else greeting if request["op"] == "hello" else {}
    print(json.dumps(answer), flush=True)
