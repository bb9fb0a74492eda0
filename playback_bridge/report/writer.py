"""The report as files: JSON, and a bug in Markdown for each way of failing."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from playback_bridge.drivers.engine import creation_order
from playback_bridge.model import PlaybackError, mentions
from playback_bridge.replay.journal import Journal
from playback_bridge.report.summary import Bucket, Report, build_report
from playback_bridge.report.validators import Validator

_MOST_LISTED = 50
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def json_chunks(report: Report) -> list[bytes]:
    return [msgspec.json.format(msgspec.json.encode(report)), b"\n"]


def bug_path(folder: Path, bucket: Bucket) -> Path:
    return folder / "bugs" / f"{bucket.stack_hash}.md"


def discard_report(folder: Path) -> None:
    for path in [folder / "report.json", *(folder / "bugs").glob(f"{'[0-9a-f]' * 12}.md")]:
        path.unlink(missing_ok=True)


def write_report(journal: Journal, validators: Mapping[str, Validator], fail_on: Collection[str]) -> Report:
    if not journal.header:
        raise PlaybackError(f"{journal.folder} holds no run")
    report = build_report(journal.header, journal.results(), validators, fail_on)
    discard_report(journal.folder)
    for bucket in report.failures:
        path = bug_path(journal.folder, bucket)
        path.parent.mkdir(exist_ok=True)
        path.write_text(bug(report, bucket, journal.resources(bucket.example.id)), "utf-8")
    with (journal.folder / "report.json").open("wb") as file:
        file.writelines(json_chunks(report))
    return report


def bug(report: Report, bucket: Bucket, resources: dict[str, str]) -> str:
    definitions = _definitions(resources)
    builds = [
        f"- {_code(one.name)}, {_code(one.version)}: {'fails' if one.name in bucket.candidates else 'does not fail'}"
        " in this way"
        for one in report.candidates
    ]
    owners = sorted(bucket.owners.items(), key=lambda pair: -pair[1])
    title = bucket.error.strip().partition("\n")[0][:150] or bucket.status
    parts = [
        f"# {'Regression' if bucket.regression else 'Failure'}: {_code(title)}",
        f"{len(bucket.jobs):,} of {report.jobs_replayed:,} replayed jobs end in this {bucket.status} when compiled. "
        f"Its hash is `{bucket.stack_hash}`.",
        "\n".join(builds),
        "## Error",
        _block("\n\n".join(filter(None, (bucket.error, bucket.stack))), "text"),
        "## To reproduce",
        f"This is the job {_code(bucket.example.id)} of {bucket.example.date}, after the definitions that it uses.",
        _block("\n\n".join([*definitions, bucket.example.script.strip()]), "sql"),
        "## Owners",
        _list([f"{_code(owner)}: {count:,}" for owner, count in owners[:_MOST_LISTED]], len(owners)),
        "## Jobs",
        _list([_code(job) for job in bucket.jobs[:_MOST_LISTED]], len(bucket.jobs)),
    ]
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], "\n\n".join(parts).replace("\r\n", "\n")) + "\n"


def _definitions(resources: dict[str, str]) -> list[str]:
    """Put each after those of its kind that it uses. Statistics are left out, since they quote the data."""
    names = [name for name in creation_order(resources) if not name.startswith(("statistics/", "setting/database"))]
    statements = []
    for _, of_kind in itertools.groupby(names, lambda name: name.partition("/")[0]):
        kin = list(of_kind)
        uses = {name: {other for other in kin if other != name and mentions(resources[name], other)} for name in kin}
        while uses:
            # A column that is named like a table can make a circle, so none need be free of the others.
            name = min(uses, key=lambda name: len(uses.keys() & uses[name]))
            statements.append(f"{resources[name]};")
            del uses[name]
    return statements


def _list(items: list[str], total: int) -> str:
    more = [f"and {total - len(items):,} more"] if total > len(items) else []
    return "\n".join(f"- {item}" for item in items + more)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{' '.join(text.split()) or '?'}{gap}{fence}"


def _block(text: str, language: str) -> str:
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"
