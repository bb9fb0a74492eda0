"""The programs that the tests, the benchmarks and the tools run. Each is installed in build/parts when first needed."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

from tools.parts.catalog import PARTS
from tools.parts.part import Part, Unavailable

ROOT = Path(__file__).resolve().parents[2]
HOME = (ROOT / "build" / "parts").resolve()  # so that checkouts can share it through a link


def require(*programs: str) -> None:
    """Put these programs first on PATH, for this process and its children."""
    for program in programs:
        (name,) = (name for name, part in PARTS.items() if program in part.programs)
        launchers = str(folder(name) / "launchers")
        if launchers not in os.get_exec_path():
            os.environ["PATH"] = os.pathsep.join([launchers, *os.get_exec_path()])


def folder(name: str) -> Path:
    """Return the folder of a part. Raises Unavailable, with the command that gets it."""
    part = PARTS[name]
    require(*part.needs)
    # Installed files hold their own path, so a part is filled in place, and anew once the checkout has moved.
    place, recipe = HOME / name, hashlib.sha256(f"{HOME} {part!r}".encode()).hexdigest()
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (place / recipe).exists():
            _install(name, part, place)
            (place / recipe).touch()
    return place


def _install(name: str, part: Part, place: Path) -> None:
    print(f"Installing {name} in {place}", file=sys.stderr)
    if place.exists():
        shutil.rmtree(place)
    (place / "launchers").mkdir(parents=True)
    try:
        part.install(place)
    except Exception as error:
        command = part.remedy or f"make parts ONLY={name}"
        raise Unavailable(f"{name} could not be installed: {error}\nTo get it, run: {command}") from error
