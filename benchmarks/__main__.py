"""Run the benchmarks, or those named, and print each figure beside its target. Exits with 1 if any is missed."""

from __future__ import annotations

import importlib
import sys

from benchmarks.figures import Figure, apart

NAMES = (
    "staleness",
    "scale",
    "questions",
    "conditions",
    "timescales",
    "possibly",
    "rows",
    "compiling",
    "importing",
    "client",
    "kafka",
    "live",
    "aging",
    "learner",
    "playback",
    "timeline",
    "zookeeper",
)


def _line(figure: Figure) -> str:
    bounds = [
        f"{word} {bound:,g}" for word, bound in (("at least", figure.at_least), ("at most", figure.at_most)) if bound
    ]
    verdict = f"  {'met' if figure.met else 'MISSED'}: {', '.join(bounds)}" if bounds else ""
    value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    return f"  {figure.name:<64} {value:>10} {figure.unit}{verdict}"


def main(names: list[str]) -> int:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"there is no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
    missed = 0
    for name in names or NAMES:
        print(name, flush=True)
        figures = apart(importlib.import_module(f"benchmarks.{name}").run)
        print("\n".join(map(_line, figures)), flush=True)
        missed += sum(not figure.met for figure in figures)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
