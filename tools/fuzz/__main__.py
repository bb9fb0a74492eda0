"""Fuzz one reader of outside input with atheris. The corpus, and the input of any fault, stay in build/fuzz/TARGET."""

from __future__ import annotations

import argparse
import hashlib
import sys
from pathlib import Path
from random import Random

import atheris

_FOLDER = Path(__file__).resolve().parents[2] / "build" / "fuzz"
_MOST_SECONDS = 20  # for one input, instrumented
_MOST_MEGABYTES = 2048
_MOST_INPUT_BYTES = 8192
_INSTRUMENTED = ["retrolog", "retroscope"]


def main() -> None:
    with atheris.instrument_imports(include=_INSTRUMENTED):
        from retroscope.workers import jit
        from tools.fuzz.targets import TARGETS
    jit.INTERPRETED_STEPS = sys.maxsize  # the fuzzer sees no coverage in compiled code

    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=60, metavar="N", help="(default: 60)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check this one input")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    target, folder = TARGETS[arguments.target], _FOLDER / arguments.target

    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    def mutate(data: bytes, most_bytes: int, seed: int) -> bytes:
        random = Random(seed)
        changed = target.mutate(data, random) if target.mutate and random.random() < 0.7 else None
        return atheris.Mutate(data, most_bytes) if changed is None else changed[:most_bytes]

    def check(data: bytes) -> None:
        target.check(data)  # libFuzzer gives a result a meaning of its own

    flags = {
        "max_total_time": arguments.seconds,
        "timeout": _MOST_SECONDS,
        "rss_limit_mb": _MOST_MEGABYTES,
        "max_len": _MOST_INPUT_BYTES,
        "artifact_prefix": f"{folder}/",
        "print_final_stats": 1,
    }
    command = [sys.argv[0], *(f"-{name}={value}" for name, value in flags.items()), str(arguments.replay or corpus)]
    atheris.Setup(command, check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
