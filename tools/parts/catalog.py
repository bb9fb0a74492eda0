"""Every part, and where it comes from."""

from __future__ import annotations

from pathlib import Path

from tools.parts.conda import Conda, Jdk
from tools.parts.debian import Chromium, Debian
from tools.parts.maven import Jars
from tools.parts.part import Part
from tools.parts.pypi import Release

_CURATOR = Path(__file__).with_name("curator.xml").read_text()

PARTS: dict[str, Part] = {
    "openssl": Conda(("openssl>=3.2",), programs=("openssl",)),
    "java": Jdk(("openjdk=17", "maven=3.9"), programs=("java", "javac", "mvn"), needs=("openssl",)),
    "kafka": Jars((Path(__file__).parents[1] / "kafka/pom.xml").read_text(), needs=("mvn",)),
    "curator-5.6.0": Jars(_CURATOR.format(release="5.6.0"), needs=("mvn",)),
    "curator-5.7.0": Jars(_CURATOR.format(release="5.7.0"), needs=("mvn",)),
    "biome": Conda(("biome=2.4.10",), programs=("biome",)),
    "seaweedfs": Conda(("seaweedfs=4.18",), programs=("weed",)),
    "etcd": Conda(("etcd=3.4",), programs=("etcd",)),
    "docker-compose": Conda(("docker-compose=5",), programs=("docker-compose",)),
    "postgresql-17": Conda(("postgresql=17",)),
    "postgresql-18": Conda(("postgresql=18",)),
    # conda-forge has no Chromium and no pg_hint_plan, and its Prometheus has no promtool.
    "chromium": Chromium("chromium-headless-shell", programs=("chromium",), remedy="sudo apt-get install chromium"),
    "pg_hint_plan": Debian("postgresql-17-pg-hint-plan", "trixie"),
    "prometheus": Debian(
        "prometheus", "bookworm", programs=("prometheus", "promtool"), remedy="sudo apt-get install prometheus"
    ),
    **{f"pysyncobj-0.3.{patch}": Release(f"pysyncobj==0.3.{patch}") for patch in (11, 12, 15, 16, 17)},
}
