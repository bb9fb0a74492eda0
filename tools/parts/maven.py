"""Parts from Maven Central."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tools.parts.part import Part, run

_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


@dataclass(frozen=True)
class Jars(Part):
    """All that a POM depends on, in the folder `jars`."""

    pom: str

    def install(self, place: Path) -> None:
        (place / "pom.xml").write_text(self.pom)
        run("mvn", "--quiet", "--batch-mode", _COPY, "-DoutputDirectory=jars", cwd=place)
