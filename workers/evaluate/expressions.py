"""The code for a step: an operator's template from `rql.operators`, with the handling of NULL and of type errors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from retroscope.rql.check.types import EXACT_IN_FLOAT
from retroscope.rql.lowering import FITS_INT64
from retroscope.rql.operators import OPERATORS
from retroscope.rql.physical import Kind, Step
from retroscope.workers.evaluate.layout import Domain
from retroscope.workers.evaluate.source import FLOATS, PARAMETERS, Source, Value, zero

_DEEPEST_BLOCK = 12  # Python allows 20 nested loops, so what lies deeper becomes a function of its own
_SETTLED = {"number": "settled_number({})", "float": "settled_number({})", "product": "settled_product({})"}
# Where the first and the last operand are like this, the function of `objects` that checks them need not be called.
_FITS = dict.fromkeys(("numbers", "ordered"), "type({0}) is int is type({1})")
_FITS |= {"sets": "type({0}) is frozenset is type({1})", "members": "type({0}) is frozenset"}
_FITS |= {"value_and_members": "type({1}) is frozenset"}
_BOXED = {Kind.BOOL: "(TRUE if {} else FALSE)", Kind.TEXT: "texts[{}]"}
_NOT_VALUES = frozenset({"const", "domain", "listed", "gathered", "members", "tuple"})
_CONVERSIONS = {
    "float": "float({0})",
    "int": "int({0})",
    "name": "text_numbers.get({0}, -1)",
    "order": "text_order[{0}]",
    "unorder": "ordered_texts[{0}]",
    "alive": "lives[{0}] & 1 if {0} >= 0 else 0",
    "run": "lives[{0}] >> 2 if {0} >= 0 else 0",
    "tuple": "({listed})",
}


class Binding(NamedTuple):
    """What a loop has bound: a member of a domain by its rank, or else a value."""

    name: str
    domain: Domain | None = None


class Expressions:
    def __init__(self, source: Source, nodes: Domain, pairs: Domain) -> None:
        self.source = source
        self.domains = nodes, pairs  # so that `by_pair` chooses one
        self.bound: dict[int, Binding] = {}
        self.readers: dict[str, Callable[[Step], Value]] = {}  # for the steps that loop, or that have state

    @contextlib.contextmanager
    def binding(self, depth: int, binding: Binding) -> Iterator[None]:
        outer = self.bound
        self.bound = {**outer, depth: binding}
        yield
        self.bound = outer

    def value(self, step: Step) -> Value:
        # Equal constants get a slot each, so that the text does not depend on which of them happen to be equal.
        if step.op == "const":
            return Value(self.source.constant(step.detail, step.kind))
        key = step, *(self.bound[depth].name for depth in sorted(step.free))
        if key not in self.source.known:
            is_deep = self.source.depth > _DEEPEST_BLOCK and step.args
            self.source.known[key] = self._apart(step) if is_deep else self._value(step)
        return self.source.known[key]

    def hoist(self, step: Step, depths: Collection[int]) -> None:
        """Before a loop, work out the parts of its body that read only what is bound at these depths."""
        if step.free.issubset(depths) and step.op not in _NOT_VALUES:
            self.value(step)
        elif step.op not in ("running", "recall"):
            for arg in step.args:
                self.hoist(arg, depths)

    def _apart(self, step: Step) -> Value:
        source = self.source
        names = ", ".join(["g", "t", *dict.fromkeys(self.bound[depth].name for depth in sorted(step.free))])
        call = f"{source.name('part')}({names}, {PARAMETERS})"
        with source.function(call):
            inner = self._value(step)
            source.line(f"return {', '.join(filter(None, (inner.v, inner.ok, inner.fault)))}")
        outer = Value(source.name(), source.name(), inner.fault and source.name())
        source.line(f"{', '.join(filter(None, (outer.v, outer.ok, outer.fault)))} = {call}")
        return outer

    def _value(self, step: Step) -> Value:
        source = self.source
        match step.op:
            case name if name in self.readers:
                return self.readers[name](step)
            case "null":
                return Value(zero(step.kind), "0")
            case "member" | "node" | "bound":
                name, domain = self.bound[step.args[0].detail if step.args else step.detail]
                return Value(source.let(domain.node_of(name)) if domain else name)
            case "key":
                key = f"member_keys[{self.bound[step.args[0].detail].name}]" if step.args else "g"
                return source.decoded(f"key_texts[{key}]", Kind.TEXT)
            case "now":
                return Value("t")
            case "at" | "written" | "aged":
                return self._read(step)
            case "if":
                return self._choice(step)
            case "and" | "or":
                return self._logic(step, self._sides(step))
        args = list(map(self.value, step.args))
        if step.op not in OPERATORS:
            return self._plumbing(step, args)
        if OPERATORS[step.op].known:
            return self._logic(step, args)
        return self.on_objects(step, step.op, args) if step.args[0].kind is Kind.OBJECT else self._on_words(step, args)

    def _on_words(self, step: Step, args: Sequence[Value]) -> Value:
        source, operator = self.source, OPERATORS[step.op]
        ok = source.all_of(*(arg.ok for arg in args), *[f"({operator.defined.format(*args)})"] * bool(operator.defined))
        if step.checked:
            limit = FITS_INT64 if step.kind is Kind.INT else EXACT_IN_FLOAT
            source.check(ok, operator.code.format(*(f"float({arg})" for arg in args)), limit)
        code = operator.code.format(*args)
        if step.kind is Kind.BOOL:
            v = source.all_of(f"({code})", ok)
        else:  # whatever stands for NULL does no harm in a sum, but may be a divisor of 0, or grow without bound
            v = source.let(code) if step.op in ("+", "-", "neg", "abs") else self._only_if_ok(code, ok, step.kind)
        if step.kind in FLOATS:
            ok = source.all_of(ok, f"({v} == {v})")  # a NaN is NULL
        return Value(v, ok, source.first_fault(*(arg.fault for arg in args)))

    def on_objects(self, step: Step, name: str, args: Sequence[Value]) -> Value:
        source, operator = self.source, OPERATORS[name]
        ok = source.variable(" & ".join(arg.ok for arg in args))
        fault = source.variable(" or ".join(arg.fault for arg in args if arg.fault) or "None") if step.fallible else ""
        v, operands = source.variable(zero(step.kind)), [arg.v for arg in args]
        with source.block(f"if {ok}"), self.catching(step, ok, fault):
            if operator.takes != "anything":
                given, fits = ", ".join(operands), _FITS[operator.takes].format(operands[0], operands[-1])
                operands = [source.name() for _ in operands]
                source.line(f"{', '.join(operands)}, = ({given},) if {fits} else {operator.takes}({given})")
            code = _SETTLED.get(operator.gives, "{}").format(operator.code.format(*operands))
            source.line(
                f"{v} = {code}" + f" if {operator.defined.format(*operands)} else None" * bool(operator.defined)
            )
        return Value(v, source.let(f"{v} is not None") if step.kind is Kind.OBJECT else ok, fault)

    @contextlib.contextmanager
    def catching(self, step: Step, ok: str, fault: str) -> Iterator[None]:
        with self.source.block("try") if step.rejects else contextlib.nullcontext():
            yield
        if step.rejects:
            with self.source.block("except Fault as error"):
                self.source.line(f"{ok}, {fault} = 0, error.at({self.source.constant(step.expr)})")

    def _logic(self, step: Step, args: Sequence[Value]) -> Value:
        source, operator = self.source, OPERATORS[step.op]
        result = Value(source.let(operator.code.format(*args)), source.let(operator.known.format(*args)))
        fault = source.first_fault(*(arg.fault for arg in args))
        if operator.decided_by is None or not fault:
            return source.spoiled(result, Kind.BOOL, fault)
        return Value(result.v, result.ok, source.let(f"None if {result.ok} else {fault}"))

    def _sides(self, step: Step) -> list[Value]:
        """A side that is costly is taken as NULL when the other has decided the result."""
        first, second = sorted(step.args, key=_is_costly)
        left = self.value(first)
        if not _is_costly(second):
            return [left, self.value(second)]
        decided = left.v if OPERATORS[step.op].decided_by else f"{left.ok} ^ {left}"
        return [left, self.source.either(decided, lambda: Value("0", "0"), lambda: self.value(second), second.fallible)]

    def _choice(self, step: Step) -> Value:
        source, test, (then, otherwise) = self.source, self.value(step.args[0]), step.args[1:]
        if _is_costly(then) or _is_costly(otherwise):
            chosen = source.either(test.v, lambda: self.value(then), lambda: self.value(otherwise), step.fallible)
        elif otherwise.op == "null" and step.kind is not Kind.BOOL:
            chosen = Value((yes := self.value(then)).v, source.all_of(test.v, yes.ok))
        else:
            yes, no = self.value(then), self.value(otherwise)
            chosen = Value(source.let(f"{yes} if {test} else {no}"), source.let(f"{yes.ok} if {test} else {no.ok}"))
        return source.spoiled(chosen, step.kind, test.fault)

    def rank_of(self, holder: Step, domain: Domain) -> tuple[str, str]:
        """Return the rank of a member or of a named node, which may be -1, and any fault in working out the name."""
        if holder.op == "member":
            return self.bound[holder.detail].name, ""
        node = self.value(holder)
        return domain.rank_of(node), node.fault

    def _read(self, step: Step) -> Value:
        source, read, domain = self.source, step.detail, self.domains[step.detail.by_pair]
        rank, fault = self.rank_of(step.args[0], domain)
        place = domain.place(rank, read)
        code = source.let(f"{domain.values}[{place}]" + f" if {rank} >= 0 else MISSING" * (step.args[0].op != "member"))
        if step.op != "at":
            v = f"{domain.written if step.op == 'written' else domain.aged}[{place}] if {code} != MISSING else 0"
        elif read.kind is Kind.OBJECT:
            v = f"objects[{code}] if {code} >= 0 else {domain.standing}[{place}] if {code} == -1 else None"
        elif read.kind is not Kind.NUMBER:
            value = source.decoded(code, read.kind)
            return Value(value.v, value.ok, fault)
        elif step.kind is Kind.OBJECT:
            v = f"None if {code} == MISSING else mixed_as_object({code})"
        else:
            v = f"mixed_as_float({code})"
        return Value(source.let(v), source.let(f"{code} != MISSING"), fault)

    def boxed(self, value: Value, kind: Kind) -> Value:
        code = _BOXED.get(kind, "{}").format(value)
        return (
            value
            if kind is Kind.OBJECT
            else Value(self._only_if_ok(code, value.ok, Kind.OBJECT), value.ok, value.fault)
        )

    def _plumbing(self, step: Step, args: Sequence[Value]) -> Value:
        """The steps that the planner adds around the operators."""
        source, listed = self.source, "".join(f"{arg}, " for arg in args)
        ok, fault = source.all_of(*(arg.ok for arg in args)), source.first_fault(*(arg.fault for arg in args))
        match step.op:
            case "box":
                return self.boxed(args[0], step.args[0].kind)
            case "attempt":
                return Value(args[0].v, ok)
            case "truth":
                misfit = f"needs('a condition', {args[0]}).at({source.constant(step.expr)})"
                known = source.let(f"{args[0]} is TRUE or {args[0]} is FALSE")
                fault = source.let(f"{misfit} if {ok} and not {known} else {fault or None}")
                return Value(source.let(f"{args[0]} is TRUE"), known, fault)
            case "set":
                return source.spoiled(Value(source.let(f"frozenset(({listed})) - {{None}}")), Kind.OBJECT, fault)
            case "causes":
                return Value(source.let(f"sum(filter(None, ({listed})), ())"))
            case "cause":
                read, domain = step.args[0].detail, self.domains[step.args[0].detail.by_pair]
                rank, _ = self.rank_of(step.args[0].args[0], domain)
                age, value = f"t - {domain.written}[{domain.place(rank, read)}]", self.boxed(args[0], step.args[0].kind)
                about = source.constant((step.detail.value, read))
                return Value(source.let(f"(cause({about}, g, {rank}, {value}, {age}),) if {ok} else ()"))
            case "tuple" if step.kind is not Kind.OBJECT:  # only a running aggregate reads this, as codes
                codes = (source.encoded(value, arg.kind) for value, arg in zip(args, step.args, strict=True))
                return Value(", ".join(codes), ok, fault)
            case "among":
                kind = step.args[0].kind
                code = f"is_among({source.encoded(args[0], kind)}, {source.constant(step.detail, kind)})"
            case _:
                code = _CONVERSIONS[step.op].format(*args, listed=listed)
        if step.checked:
            source.check(ok, f"float({args[0]})", FITS_INT64 if step.kind is Kind.INT else EXACT_IN_FLOAT)
        return Value(self._only_if_ok(code, ok, step.kind), ok, fault)

    def _only_if_ok(self, code: str, ok: str, kind: Kind) -> str:
        return self.source.let(code if ok == "1" else f"({code}) if {ok} else {zero(kind)}")


def _is_costly(step: Step) -> bool:
    return step.has_loop or not step.is_native
