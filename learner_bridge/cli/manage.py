"""`retroscope learner`: the commands that show, switch and purge the models in a feedback file."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retroscope.cli.options import date_option
from retroscope.cli.status import Refused

if TYPE_CHECKING:
    from learner_bridge.feedback.registry import Accepted, Feedback, Lineage

FeedbackPath = Annotated[Path, typer.Option("--feedback", metavar="FILE", help="The feedback file.")]
_Models = Annotated[list[str] | None, typer.Option("--model", metavar="SIGNATURE", help="One model. May be repeated.")]
_Jobs = Annotated[
    list[str] | None, typer.Option("--job", metavar="NAME", help="All models, for this job. May be repeated.")
]
_Accounts = Annotated[
    list[str] | None, typer.Option("--account", metavar="NAME", help="All models, for this account. May be repeated.")
]
_Everything = Annotated[bool, typer.Option("--all", help="All models, for everyone.")]


def models(feedback: FeedbackPath) -> None:
    """List the lineages, models, accept lists and switches."""
    from learner_bridge.feedback.feedback_file import load
    from retroscope.output.text import printable

    held = load(feedback)
    lines = [f"revision {held.revision}"]
    for version, it in held.lineages.items():
        windows = (bound.isoformat() for bound in (it.train_from, it.validate_from, it.until))
        lines.append(
            f"version {version}  {it.engine} {it.engine_version}, code {it.code_version}, {' / '.join(windows)}"
        )
    lines.append(f"{'signature':<18}{'version':<18}{'target':<9}{'level':<10}{'engine error':>12}{'error':>8}  subplan")
    for signature, model in held.models.items():
        errors = f"{model.engine_error:>12,.0%}{model.mean_error:>8,.1%}"
        lines.append(f"{signature:<18}{model.version:<18}{model.target:<9}{model.level:<10}{errors}  {model.subplan}")
    lines += [f"accepted for {job}: {_described(it)}" for job, it in held.accepted.items()]
    print(*map(printable, [*lines, _disabled(held)]), sep="\n")


def _switch(description: str, *, on: bool) -> Callable[..., None]:
    def command(
        feedback: FeedbackPath,
        models: _Models = None,
        jobs: _Jobs = None,
        accounts: _Accounts = None,
        everything: _Everything = False,
    ) -> None:
        from learner_bridge.feedback.feedback_file import update
        from learner_bridge.feedback.registry import Switches
        from retrolog.urls import has_login
        from retroscope.output.text import listed, printable

        which = Switches(everything, frozenset(models or ()), frozenset(jobs or ()), frozenset(accounts or ()))
        if which == Switches():
            raise Refused("give --model, --job, --account or --all")
        if any(map(has_login, which.jobs | which.accounts)):
            raise Refused("a job or an account cannot be a URL with a password")

        def change(held: Feedback) -> Feedback:
            # In an incident, a typo must not look like a model that is now off.
            if unknown := which.models - held.models.keys() - held.disabled.models:
                raise Refused(f"there is no model {listed(unknown)}; nothing was changed")
            return held.switched(which, on=on)

        _, after = update(feedback, change)
        print(printable(f"revision {after.revision}; {_disabled(after)}"))

    command.__doc__ = description
    return command


disable = _switch("Switch models off: singly, for a job or account, or all.", on=False)
enable = _switch("Undo a `disable` with the same options.", on=True)


def purge(
    feedback: FeedbackPath,
    model_version: Annotated[str | None, typer.Option(metavar="VERSION", help="From one training.")] = None,
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="For postgresql, or for duckdb.")] = None,
    engine_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Of the engine; 17 also names 17.2.")
    ] = None,
    code_version: Annotated[str | None, typer.Option(metavar="VERSION", help="Of the training code.")] = None,
    window_holds: Annotated[date | None, date_option("Made from telemetry of that day.")] = None,
    parameter: Annotated[str | None, typer.Option(metavar="NAME=NUMBER", help="Trained with that setting.")] = None,
) -> None:
    """Delete the models whose lineage matches all of the options."""
    from learner_bridge.feedback.feedback_file import update
    from retroscope.output.text import count

    if {model_version, engine, engine_version, code_version, window_holds, parameter} == {None}:
        raise Refused("say which lineage to purge; `retroscope learner models` lists them")
    try:
        setting = None if parameter is None else (parameter.partition("=")[0], float(parameter.partition("=")[2]))
    except ValueError:
        raise Refused(f'--parameter takes NAME=NUMBER, not "{parameter}"') from None

    def matches(name: str, lineage: Lineage) -> bool:
        return (
            model_version in (None, name)
            and engine in (None, lineage.engine)
            and code_version in (None, lineage.code_version)
            and (engine_version is None or f"{lineage.engine_version}.".startswith(f"{engine_version}."))
            and (setting is None or setting in lineage.parameters.items())
            and (window_holds is None or _holds(lineage, window_holds))
        )

    before, after = update(feedback, lambda held: held.purged(matches))
    if before == after:
        raise Refused("no model has that lineage; `retroscope learner models` lists them")
    print(f"purged {count(len(before.models) - len(after.models), 'model')}")
    report_change(before, after)


def _holds(lineage: Lineage, day: date) -> bool:
    return lineage.train_from.date() <= day and datetime.combine(day, time(), UTC) < lineage.until


def report_change(before: Feedback, after: Feedback) -> None:
    from retroscope.output.text import count, listed

    if lost := before.accepted.keys() - after.accepted.keys():
        print(f"these jobs get no hints until they pass a new trial: {listed(lost)}")
    print(f"revision {after.revision} holds {count(len(after.models), 'model')}")


def trial_line(job: str, outcome: Accepted | str) -> str:
    from retroscope.output.text import printable

    said = f"gets no hints: {outcome}" if isinstance(outcome, str) else f"accepted with {_described(outcome)}"
    return printable(f"{job:<14} {said}")


def _described(accepted: Accepted) -> str:
    from retroscope.output.text import about

    hints = [f"enable_{method} off" for method in accepted.steering.off]
    hints += [f"the sizes from {' '.join(sorted(accepted.models))}"] * bool(accepted.models)
    if accepted.plain_seconds is None or accepted.hinted_seconds is None:
        return " and ".join(hints)
    plain, hinted = (about(round(seconds * 1e9)) for seconds in (accepted.plain_seconds, accepted.hinted_seconds))
    return f"{' and '.join(hints)}; {plain} without hints, {hinted} with"


def _disabled(feedback: Feedback) -> str:
    off = feedback.disabled
    kinds = ("model", off.models), ("job", off.jobs), ("account", off.accounts)
    named = [f"{kind} {name}" for kind, names in kinds for name in sorted(names)]
    return f"disabled: {', '.join(['everything'] * off.everything + named) or 'nothing'}"
