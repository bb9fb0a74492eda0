"""Parts that conda-forge lacks: Debian's packages, unpacked without root. The machine's own apt stays as it is."""

from __future__ import annotations

import os
import platform
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.parts.part import Part, run, write_launcher

_SETTINGS = """
Dir::Etc::SourceList "{scratch}/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "{scratch}/lists";
Dir::Cache "{scratch}";
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


@dataclass(frozen=True)
class Debian(Part):
    """Files that need no other package, and so may come from any release. The machine's own programs come first."""

    package: str
    release: str

    def install(self, place: Path) -> None:
        others = os.pathsep.join(entry for entry in os.get_exec_path() if Path(entry) != place / "launchers")
        installed = {name: found for name in self.programs if (found := shutil.which(name, path=others))}
        if self.programs and len(installed) == len(self.programs):
            for name, program in installed.items():
                write_launcher(place, name, program)
        else:
            self.unpack(place)

    def unpack(self, place: Path) -> None:
        _unpack(place / "root", self.release, "download", self.package)
        for name in self.programs:
            write_launcher(place, name, place / "root/usr/bin" / name)


@dataclass(frozen=True)
class Chromium(Debian):
    """It comes from the machine's own release, with the libraries and the font that the machine lacks."""

    release: str = ""

    def unpack(self, place: Path) -> None:
        root, fonts = place / "root", place / "fonts.conf"
        packages = self.package, "fonts-dejavu-core"
        _unpack(root, _own_release(), "install", "--download-only", "--no-install-recommends", "--yes", *packages)
        fonts.write_text(
            f"<fontconfig><dir>/usr/share/fonts</dir><dir>{root}/usr/share/fonts</dir><cachedir>{place}/fonts</cachedir>"
            f'<include ignore_missing="yes">/etc/fonts/conf.d</include>'
            f'<include ignore_missing="yes">{root}/usr/share/fontconfig/conf.avail</include></fontconfig>'
        )
        libraries = os.pathsep.join(sorted({str(library.parent) for library in root.glob("**/*.so*")}))
        program = root / "usr/lib/chromium/chromium-headless-shell"
        write_launcher(place, "chromium", program, LD_LIBRARY_PATH=libraries, FONTCONFIG_FILE=fonts)


def _unpack(root: Path, release: str, *download: str) -> None:
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        scratch = Path(name)
        (scratch / "sources.list").write_text(f"deb {_mirror()} {release} main\n")
        (scratch / "apt.conf").write_text(_SETTINGS.format(scratch=scratch))
        for folder in "lists", "archives":
            (scratch / folder / "partial").mkdir(parents=True)
        apt = "apt-get", "-qq", "--config-file", scratch / "apt.conf"
        run(*apt, "update", "--error-on=any")
        run(*apt, *download, cwd=scratch / "archives")
        for archive in scratch.glob("archives/*.deb"):
            run("dpkg", "--extract", archive, root)


def _own_release() -> str:
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian":
        raise RuntimeError(f"it comes from Debian's packages, and this is {system['NAME']}")
    return system["VERSION_CODENAME"]


def _mirror() -> str:
    """Return the mirror in the machine's sources, whether or not `apt-get update` has ever run."""
    wanted = f"Release: {_own_release()}", "Component: main"
    mirrors = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", *wanted).split()
    if not mirrors:
        raise RuntimeError("apt's sources name no Debian mirror")
    return mirrors[0]
