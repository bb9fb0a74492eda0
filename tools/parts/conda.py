"""Parts from conda-forge."""

from __future__ import annotations

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools.parts.part import Part, run, write_launcher


@dataclass(frozen=True)
class Conda(Part):
    packages: tuple[str, ...]

    def install(self, place: Path) -> None:
        with ThreadPoolExecutor(1) as thread:  # the caller's own may be running an event loop
            thread.submit(asyncio.run, self._fetch(place)).result()
        for name in self.programs:
            write_launcher(place, name, place / "bin" / name, **self.environment(place))

    def environment(self, place: Path) -> dict[str, Path]:
        return {}

    async def _fetch(self, place: Path) -> None:
        import rattler

        records = await rattler.solve(["conda-forge"], self.packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, place, show_progress=False)


@dataclass(frozen=True)
class Jdk(Conda):
    def install(self, place: Path) -> None:
        super().install(place)
        # Maven must trust the authorities that the machine does, such as a company proxy's. Java keeps its own list.
        if authorities := ssl.get_default_verify_paths().cafile:
            store = place / "lib/jvm/lib/security/cacerts"
            store.unlink()  # it is a hard link into the cache of packages
            unlocked = "-certpbe", "NONE", "-nomac", "-passout", "pass:"
            trusted = "-nokeys", "-jdktrust", "anyExtendedKeyUsage"
            run("openssl", "pkcs12", "-export", *trusted, *unlocked, "-in", authorities, "-out", store)

    def environment(self, place: Path) -> dict[str, Path]:
        return {"JAVA_HOME": place / "lib/jvm"}
