"""The definitions of docs/rql.md, tried at every single nanosecond. It checks the naive evaluator's one shortcut."""

from tests.support.naive_cuts import Cuts
from tests.support.naive_history import History, operands_and_window
from tests.support.naive_operators import FAULT, all_of, any_of, is_true


class _EveryInstant(History):
    def look_back(self, expr, time, bound):
        def holds(condition, instant):
            return is_true(self.recall(condition, instant, bound))

        instants = range(self.beginning, time + 1)
        if expr.name == "delay":
            then = time - expr.args[1].value
            return self.recall(expr.args[0], then, bound) if then in instants else None
        if expr.name == "last_when":
            if (then := max((m for m in instants if holds(expr.args[1], m)), default=None)) is None:
                return None
            return FAULT if holds(expr.args[1], then) is FAULT else self.recall(expr.args[0], then, bound)
        p, q, near, far = operands_and_window(expr)
        return any_of(
            all_of([holds(q, m), *(holds(p, later) for later in range(m + 1, time + 1))])
            for m in instants
            if time - far <= m <= time - near and holds(q, m)
        )


class BruteForceCuts(Cuts):
    history_type = _EveryInstant

    def candidates_after(self, cut):
        return range(cut + 1, self.end + 1)
