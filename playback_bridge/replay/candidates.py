"""What the user names as a candidate, and the command that starts it."""

from __future__ import annotations

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec

from playback_bridge.model import PlaybackError
from retrolog.urls import check_postgres_url

_LAUNCH = str(Path(__file__).parents[1] / "drivers" / "launch.py")
_NAMED = re.compile(r"([\w.+-]{1,100})=(?!=)(.+)", re.S)
_RELEASE = re.compile(r"duckdb==(\d[\w.]*)")
_FORMS = "duckdb==VERSION, the path of a Python that has DuckDB, postgresql://..., or command:PROGRAM ARGUMENTS"


class Candidate(msgspec.Struct, frozen=True):
    kind: Literal["release", "python", "postgres", "command"]
    target: str  # may hold a password, so it is never shown or stored
    name: str = ""

    @property
    def engine(self) -> str | None:
        """Whose jobs it compiles. A command takes any."""
        return {"command": None, "postgres": "postgresql"}.get(self.kind, "duckdb")

    @property
    def label(self) -> str:
        unnamed = {"postgres": "the PostgreSQL server", "release": f"duckdb=={self.target}"}
        return self.name or unnamed.get(self.kind) or shlex.split(self.target)[0 if self.kind == "command" else -1]

    def command(self) -> list[str]:
        if self.kind == "command":
            return shlex.split(self.target)
        if self.kind == "postgres":
            return [sys.executable, _LAUNCH, "postgres"]
        return [self.python(), _LAUNCH, "duckdb"]

    def python(self) -> str:
        return _install(self.target) if self.kind == "release" else shlex.split(self.target)[0]


def is_postgres(text: str) -> bool:
    return text.startswith(("postgresql://", "postgres://"))


def parse_candidate(text: str) -> Candidate:
    name, spec = named.groups() if (named := _NAMED.fullmatch(text)) else ("", text)
    if release := _RELEASE.fullmatch(spec):
        return Candidate("release", release[1], name)
    if is_postgres(spec):
        check_postgres_url(spec, PlaybackError)
        return Candidate("postgres", spec, name)
    if spec.startswith("command:"):
        try:
            if shlex.split(command := spec.removeprefix("command:")):
                return Candidate("command", command, name)
        except ValueError as error:
            raise PlaybackError(f"a candidate's command cannot be read: {error}") from None
    elif python := shutil.which(spec):
        return Candidate("python", shlex.quote(str(Path(python).absolute())), name)
    shown = "" if re.search(r"://|password|@", text) else f"{text!r} is not a candidate: "
    raise PlaybackError(f"{shown}a candidate is {_FORMS}")


def _install(release: str) -> str:
    """Return the Python of a cached environment that holds this DuckDB release."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "retroscope"
    folder = cache / f"duckdb-{release}-{sys.implementation.cache_tag}"
    python, ready = folder / "bin" / "python", folder / "ready"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (ready.exists() and python.exists()):
            print(f"installing DuckDB {release} into {folder}", file=sys.stderr)
            install = "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"
            for command in (sys.executable, "-m", "venv", "--clear", folder), (python, *install, f"duckdb=={release}"):
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
                if done.returncode:
                    shutil.rmtree(folder, ignore_errors=True)
                    reason = (done.stdout + done.stderr).strip().rpartition("\n")[2]
                    raise PlaybackError(f"DuckDB {release} could not be installed: {reason}")
            ready.touch()
    return str(python)
