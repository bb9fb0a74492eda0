"""Running one job on every candidate, and telling a changed result from a job that is not deterministic."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from playback_bridge.model import HASH_LENGTH, Case, Outcome, digest
from playback_bridge.replay.comparison import Difference, fingerprint, first_difference
from playback_bridge.replay.determinism import has_sums, why_it_varies
from playback_bridge.replay.session import Answer, Session

_MORE_RUNS = 2
_NEAR_TIMEOUT = 1 / 2


def with_results(
    crew: list[Session], case: Case, contents: Mapping[str, str], outcomes: list[Outcome], timeout_s: float
) -> list[Outcome]:
    """Rows stay here. An outcome gets their hash, and the first that differs from the baseline's."""
    if outcomes[0].status != "ok":
        return [replace(one, doubt="only the baseline fails it") if one.status == "ok" else one for one in outcomes]
    baseline = crew[0].run(case, contents)
    if baseline.status == "ok" and not baseline.results and not baseline.doubt:  # it writes, or has no query
        return outcomes
    definitions = [contents[key] for name, key in case.resources.items() if name.startswith(("view/", "function/"))]
    is_summed = has_sums([case.job.script, *definitions])
    varies, may_vary = why_it_varies(case.job.script, definitions)
    doubt = f"on the baseline, running it ends in {_failure(baseline)}" if baseline.status != "ok" else ""
    doubt = doubt or baseline.doubt or varies
    own_hash = "" if doubt else fingerprint(baseline.results, is_summed=is_summed)[:HASH_LENGTH]
    judged = [replace(outcomes[0], doubt=doubt)]
    for session, outcome in zip(crew[1:], outcomes[1:], strict=True):
        if outcome.status != "ok" or not baseline.results:
            judged.append(outcome)
            continue
        answer = session.run(case, contents)
        difference = _difference(baseline, answer, doubt, may_vary, timeout_s, is_summed=is_summed)
        is_changed = bool(difference and not difference.doubt)
        # Running again shows whether a build agrees with itself, and gives a changed plan its best time.
        for _ in range(_MORE_RUNS if (is_changed or outcome.plan != outcomes[0].plan) and answer.results else 0):
            for one, first in (crew[0], baseline), (session, answer):
                again = one.run(case, contents)
                first.run_ms = min(filter(None, (first.run_ms, again.run_ms)), default=None)
                if again.results and first_difference(first.results, again.results, is_summed=is_summed) and not doubt:
                    difference = Difference("", "it is not deterministic: one build gives other rows each time")
        judged.append(_judged(outcome, answer, difference, own_hash, is_summed=is_summed))
    is_in_doubt = len(judged) > 1 and all(outcome.doubt for outcome in judged[1:])
    return [replace(judged[0], run_ms=baseline.run_ms, results_hash="" if is_in_doubt else own_hash), *judged[1:]]


def _difference(
    baseline: Answer, answer: Answer, doubt: str, may_vary: str, timeout_s: float, *, is_summed: bool
) -> Difference | None:
    if answer.status != "ok":  # which is a change even in a job that is not deterministic
        is_near = answer.status == "timeout" and baseline.waited_s > timeout_s * _NEAR_TIMEOUT
        return Difference(f"running it ends in {_failure(answer)}", "it runs too near to the timeout" * is_near)
    if doubt or answer.doubt:
        return Difference("", doubt or answer.doubt)
    found = first_difference(baseline.results, answer.results, is_summed=is_summed)
    return found and Difference(found.text, found.doubt or may_vary)


def _judged(
    outcome: Outcome, answer: Answer, difference: Difference | None, baseline_hash: str, *, is_summed: bool
) -> Outcome:
    """Results that count as the same get the same hash, although their floats may be rounded to other sides."""
    outcome = replace(outcome, run_ms=answer.run_ms)
    if not difference:
        return replace(outcome, results_hash=baseline_hash)
    own = fingerprint(answer.results, is_summed=is_summed) if answer.results else digest(answer.status)
    return replace(
        outcome,
        difference=difference.text,
        doubt=difference.doubt,
        results_hash="" if difference.doubt else own[:HASH_LENGTH],
    )


def _failure(answer: Answer) -> str:
    return f"{'an' if answer.status == 'error' else 'a'} {answer.status}: {answer.error.strip().partition(chr(10))[0]}"
