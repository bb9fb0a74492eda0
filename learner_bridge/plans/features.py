"""The numbers that a model is given. All are known before the query runs."""

from __future__ import annotations

import itertools
import math
from datetime import datetime

from learner_bridge.plans.plan import Operator
from learner_bridge.plans.predicates import canonical
from learner_bridge.plans.signatures import Subplan, digest

PARAMETER = "p"  # begins the names that mean something only within one exact signature
PHYSICAL = "cost_"  # begins the names that change with the algorithm, which the number of rows does not

_MOST_PARAMETERS = 32
_MOST_PAIRED = 6
_DAY_S = 86_400


def features(operator: Operator, subplan: Subplan) -> dict[str, float]:
    found = {
        "estimate": math.log(max(operator.estimated_rows or 0, 1)),
        "tables": float(len(subplan.tables)),
        "conditions": float(len(predicates := canonical(subplan.predicates))),
        "cost_estimate": math.log1p(operator.estimated_cost),
        "cost_input_rows": math.log1p(sum(child.estimated_rows or 0 for child in operator.inputs)),
    }
    days: dict[int, float] = {}
    numbers: dict[int, float] = {}
    parameters = (value for predicate in predicates for value in predicate.parameters)
    for at, value in enumerate(itertools.islice(parameters, _MOST_PARAMETERS)):
        if isinstance(value, str):
            found[f"p{at}={digest(value)}"] = 1
        elif isinstance(value, datetime):
            found[f"p{at}"] = days[at] = value.timestamp() / _DAY_S
        else:
            found[f"p{at}"], numbers[at] = _signed_log(value), value
    # The size of a range follows from the distance between its ends, on one column or on two correlated ones.
    for alike in days, numbers:
        for low, high in itertools.combinations(list(alike)[:_MOST_PAIRED], 2):
            found[f"p{high}-p{low}"] = math.log(min(abs(alike[high] - alike[low]), 1e300) or 1)
    return found


def _signed_log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value)
