"""Parts from PyPI."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from tools.parts.part import Part, run


@dataclass(frozen=True)
class Release(Part):
    """One release of a Python package, without its dependencies, in the folder `site`."""

    requirement: str

    def install(self, place: Path) -> None:
        uv = sys.executable, "-m", "uv"
        run(
            *uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", place / "site", self.requirement
        )
