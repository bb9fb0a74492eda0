"""A playback report in the terminal: the worst of each kind, and where the rest is."""

from __future__ import annotations

from pathlib import Path

from rich.table import Table
from rich.text import Text

from playback_bridge.report.summary import Bucket, Finding, Measures, Report
from playback_bridge.report.writer import bug_path
from retroscope.output.terminal import Screen
from retroscope.output.text import count, listed, printable, shorten

_MOST_BUCKETS = 10
_MOST_FINDINGS = 3
_MOST_LINES = 16
_LONGEST_LINE_CELLS = 300
_HEADINGS = {
    "results": "Results that changed",
    "columns": "Columns that changed",
    "plan": "Plans that changed",
    "compile_time": "Slower to compile",
}
_VERDICTS = {
    "pass": ("PASS: no regression found", "bold green"),
    "fail": ("FAIL", "bold red"),
    "incomplete": ("UNKNOWN: no regression among the jobs that could be compared", "bold red"),
}


def show_report(screen: Screen, report: Report, folder: Path) -> None:
    def say(text: str, style: str = "") -> None:
        screen.print(Text(shorten(printable(text), _LONGEST_LINE_CELLS) if text else "", style))

    def heading(text: str) -> None:
        say("")
        say(text, "bold")

    def say_who(group: Bucket | Finding) -> None:
        say(f"  {count(len(group.jobs), 'job')}: {listed(group.jobs, 5)}; of {listed(group.owners, 5)}")

    def say_diff(text: str) -> None:
        lines = text.split("\n")
        for line in lines[:_MOST_LINES] + ["  ..."] * (len(lines) > _MOST_LINES):
            say(f"  {line}", {"+ ": "green", "- ": "red"}.get(line[:2], ""))

    say(f"{count(report.jobs, 'job')} recorded from {report.first_date} to {report.last_date}", "bold")
    screen.print(_table(report))
    for note in _notes(report):
        say(note, "yellow")

    if report.failures:
        heading(f"Failures: {count(len(report.failures), 'kind')}")
    for bucket in report.failures[:_MOST_BUCKETS]:
        kind = "regression" if bucket.regression else "no regression"
        say(f"{bucket.status} on {listed(bucket.candidates)} ({kind})", "red" if bucket.regression else "")
        say("  " + bucket.error.strip().partition("\n")[0])
        say_who(bucket)
        say(f"  {bug_path(folder, bucket)}", "dim")
    if len(report.failures) > _MOST_BUCKETS:
        say(f"and {len(report.failures) - _MOST_BUCKETS:,} more", "dim")

    for validator, jobs in report.flagged.items():
        if validator == "compiles" or not jobs:
            continue
        heading(f"{_HEADINGS.get(validator, validator)}: {count(jobs, 'job')}")
        findings = [finding for finding in report.findings if finding.validator == validator]
        for finding in findings[:_MOST_FINDINGS]:
            say(f"on {finding.candidate}{' (approximate)' * finding.approximate}")
            say_who(finding)
            if measured := _measured(finding.measures):
                say(f"  {measured}")
            say_diff(finding.message)
        if len(findings) > _MOST_FINDINGS:
            say(f"and {len(findings) - _MOST_FINDINGS:,} more", "dim")

    if report.doubts and (len(report.candidates) > 1 or report.verdict != "fail"):
        heading(f"Not compared: {count(len(report.unchecked), 'job')}")
        for doubt in report.doubts[:_MOST_BUCKETS]:
            say(f"{listed(doubt.jobs, 5)}: {doubt.cause}", "yellow")
            for job, difference in list(doubt.differences.items())[:1]:
                say_diff(f"{job}: {difference}")
        if len(report.doubts) > _MOST_BUCKETS:
            say(f"and {len(report.doubts) - _MOST_BUCKETS:,} more", "dim")

    say("")
    say(f"The whole report is in {folder / 'report.json'}", "dim")
    verdict, style = _VERDICTS[report.verdict]
    flagged = ", ".join(f"{name} flags {count(jobs, 'job')}" for name, jobs in report.flagged.items() if jobs)
    if report.results_compared is None:
        scope = "results were not compared (see --compare-results)"
    else:
        scope = f"results were compared for {report.results_compared:,} of {count(report.jobs, 'job')}"
    say(f"{verdict} ({flagged}); {scope}" if flagged else f"{verdict}; {scope}", style)


def _measured(measures: dict[str, Measures]) -> str:
    """Give the figures of the job that has become the slowest, or else the dearest, in proportion."""

    def growth(job: str) -> float:
        before, after = measures[job].run_ms or measures[job].cost or (1, 0)
        return after / (before or 1)

    if not measures:
        return ""
    job = max(measures, key=growth)
    forms = {
        "estimated cost {:,.0f} became {:,.0f}": measures[job].cost,
        "{:,.1f} ms became {:,.1f} ms": measures[job].run_ms,
    }
    figures = "; ".join(form.format(*pair) for form, pair in forms.items() if pair)
    return figures and f"{job}: " * (len(measures) > 1) + figures


def _table(report: Report) -> Table:
    table = Table("candidate", box=None, pad_edge=False, header_style="dim")
    for name in (*report.candidates[0].statuses, "median ms", "p95 ms"):
        table.add_column(name, justify="right")
    for one in report.candidates:
        timings = [f"{one.compile_ms[name]:,.1f}" if name in one.compile_ms else "" for name in ("median", "p95")]
        table.add_row(Text(printable(one.name)), *(f"{jobs:,}" for jobs in one.statuses.values()), *timings)
    return table


def _notes(report: Report) -> list[str]:
    approximate = max(one.approximate_plans for one in report.candidates)
    partly = max(one.partly_planned_jobs for one in report.candidates)
    warnings = [f"{one.name}: {warning}" for one in report.candidates for warning in one.warnings]
    notes = [
        (report.jobs - report.jobs_replayed, "The run is unfinished: {} not replayed."),
        (approximate, "Plans are approximate, being made without the data, for {}."),
        (partly, "Some statements were parsed but not planned in {}."),
    ]
    return [
        *(text.format(count(jobs, "job")) for jobs, text in notes if jobs),
        *[f"Left out, being of another engine: {count(report.recordings_of_other_engines, 'recording')}"]
        * bool(report.recordings_of_other_engines),
        *warnings[:_MOST_BUCKETS],
    ]
