"""Install the programs that the tests, the benchmarks and the tools run."""

from __future__ import annotations

import argparse
import sys

from tools.parts import PARTS, Unavailable, folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.parts", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    names = parser.parse_args().names or PARTS
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}, only {', '.join(PARTS)}")
    failures = []
    for name in names:
        try:
            folder(name)
        except Unavailable as error:
            failures.append(str(error))
    sys.exit("\n".join(dict.fromkeys(failures)) or None)


if __name__ == "__main__":
    main()
