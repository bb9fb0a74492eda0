"""A loop in Python to LLVM's assembly.

The subset has 64-bit integers and floats, flat arrays of numbers, arithmetic, `if`, `while`, `for ... in range`, and
calls to other functions of the subset, which are written out in place. An argument may also be a `Bundle` or a lambda.
A variable keeps the type of its first value, and a truth is the integer 0 or 1. `raise` ends the loop with `Overflow`,
and `pause()` does nothing.

Unlike Python, an index is never negative or checked, and integers wrap around. Arrays that are written do not overlap.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

ENTRY = "entry"
OVERFLOWED = -(2**63)

_INT, _FLOAT = "i64", "double"
_ELEMENTS: dict[type, str] = {np.int64: _INT, np.int32: "i32", np.int8: "i8", np.bool_: "i8", np.float64: _FLOAT}
_BINARY = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_BINARY |= {ast.LShift: "shl", ast.RShift: "ashr"}
_COMPARISONS = {ast.Eq: ("eq", "oeq"), ast.NotEq: ("ne", "une"), ast.Lt: ("slt", "olt"), ast.LtE: ("sle", "ole")}
_COMPARISONS |= {ast.Gt: ("sgt", "ogt"), ast.GtE: ("sge", "oge")}


class _Operand(NamedTuple):
    type: str
    text: str


class _Array(NamedTuple):
    element: str
    address: str


class _Lambda(NamedTuple):
    definition: ast.Lambda
    around: _Call


_Argument = _Operand | _Array | _Lambda | dict[str, Any]  # the last is a bundle


@dataclass
class _Call:
    """One function as it is being written out."""

    namespace: dict[str, Any]
    end: str
    names: dict[str, Any] = field(default_factory=dict)  # a number's operand is the address of its place
    loops: list[str] = field(default_factory=list)  # where `break` goes
    results: int = 0


def translate(function: Callable[..., Any], types: Sequence[Any]) -> str:
    """Return a module whose `ENTRY` takes `begin`, `end`, and the address of one word for each other argument.

    An array's type is given as that of its elements in NumPy, and a bundle's as pairs of a name and a type.
    """
    kinds: list[str] = []

    def argument(of: Any) -> _Argument:
        if isinstance(of, tuple):
            return {name: argument(part) for name, part in of}
        kinds.append("ptr" if of in _ELEMENTS else _FLOAT if of is float else _INT)
        name = f"%a{len(kinds) - 1}"
        return _Array(_ELEMENTS[of], name) if of in _ELEMENTS else _Operand(kinds[-1], name)

    arguments = list(map(argument, types))
    body = _Translator()
    result = body.call(function, [_Operand(_INT, "%begin"), _Operand(_INT, "%end"), *arguments])
    parameters = "".join(f", {kind.replace('ptr', 'ptr noalias')} %a{at}" for at, kind in enumerate(kinds))
    loads = [
        f"%p{at} = getelementptr i64, ptr %block, i64 {at}\n%a{at} = load {kind}, ptr %p{at}, align 1"
        for at, kind in enumerate(kinds)
    ]
    return "\n".join(
        [
            "declare double @llvm.floor.f64(double)",
            "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)",
            f"define internal i64 @loop(i64 %begin, i64 %end{parameters}) nounwind {{",
            *body.places,
            *body.lines,
            f"ret i64 {result[0].text if result else 0}\n}}",
            f"define i64 @{ENTRY}(i64 %begin, i64 %end, ptr %block) nounwind {{",
            *loads,
            f"%result = call i64 @loop(i64 %begin, i64 %end{parameters})\nret i64 %result\n}}",
        ]
    )


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}


def _number(value: float) -> _Operand:
    if isinstance(value, float):
        return _Operand(_FLOAT, f"0x{struct.pack('>d', value).hex()}")
    return _Operand(_INT, str(int(value)))


class _Translator:
    def __init__(self) -> None:
        self.places: list[str] = []
        self.lines: list[str] = []
        self._numbers = itertools.count()
        self._calls: list[_Call] = []

    def call(self, function: Any, arguments: Sequence[_Argument]) -> list[_Operand]:
        body: list[ast.stmt]
        if isinstance(function, _Lambda):
            parameters, body = function.definition.args, [ast.Return(function.definition.body)]
            call = _Call(function.around.namespace, self._label(), dict(function.around.names))
        else:
            namespace = function.__globals__
            source = namespace.get("__source__") or inspect.getsource(inspect.getmodule(function) or function)
            definition, call = _definitions(source)[function.__name__], _Call(namespace, self._label())
            parameters, body = definition.args, definition.body
        self._calls.append(call)
        for parameter, argument in zip(parameters.args, arguments, strict=True):
            call.names.pop(parameter.arg, None)
            if isinstance(argument, _Operand):
                self._set(parameter.arg, argument)
            else:
                call.names[parameter.arg] = argument
        self._statements(body)
        self._enter(call.end)
        results = [self._get(f"return {at}") for at in range(call.results)]
        self._calls.pop()
        return results

    def _statements(self, statements: list[ast.stmt]) -> None:
        call = self._calls[-1]
        for statement in statements:
            match statement:
                case ast.Assign([ast.Tuple(targets)], value):
                    for target, each in zip(targets, self._values(value), strict=True):
                        self._assign(target, each)
                case ast.Assign([target], value):
                    self._assign(target, self._value(value))
                case ast.AugAssign(target, operator, value):
                    self._assign(target, self._binary(operator, self._value(target), self._value(value)))
                case ast.If(test, body, otherwise):
                    self._branch(test, functools.partial(self._statements, body), lambda: self._statements(otherwise))
                case ast.While(test, body):
                    self._loop(functools.partial(self._value, test), functools.partial(self._statements, body))
                case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
                    self._count(name, [_number(0), *map(self._value, bounds)][-2:], body)
                case ast.Break():
                    self._leave(f"br label %{call.loops[-1]}")
                case ast.Return(result):
                    for call.results, each in enumerate(self._values(result) if result else (), 1):
                        self._set(f"return {call.results - 1}", each)
                    self._leave(f"br label %{call.end}")
                case ast.Raise():
                    self._leave(f"ret i64 {OVERFLOWED}")
                case ast.Expr(ast.Constant() | ast.Call(ast.Name("pause"))) | ast.Pass():
                    pass
                case ast.Expr(ast.Call(ast.Name("prefetch"), [array, place])):
                    _, address = self._element(ast.Subscript(array, place))
                    for line in (address, self._emit("ptr", f"getelementptr i8, ptr {address}, i64 63").text):
                        self.lines.append(f"call void @llvm.prefetch.p0(ptr {line}, i32 1, i32 3, i32 1)")
                case ast.Expr(value):
                    self._values(value)
                case _:
                    raise SyntaxError(f"a loop cannot hold {ast.unparse(statement)}")

    def _count(self, name: str, bounds: list[_Operand], body: list[ast.stmt]) -> None:
        counter = self._label()
        self._set(counter, bounds[0])

        def step() -> None:
            self._set(name, at := self._get(counter))
            self._set(counter, self._emit(_INT, f"add nsw i64 {at.text}, 1"))
            self._statements(body)

        self._loop(lambda: self._compare(ast.Lt(), self._get(counter), bounds[1]), step)

    def _loop(self, test: Callable[[], _Operand], body: Callable[[], object]) -> None:
        top, inside, end = self._label(), self._label(), self._label()
        self._enter(top)
        self.lines += f"br i1 {self._flag(test())}, label %{inside}, label %{end}", f"{inside}:"
        self._calls[-1].loops.append(end)
        body()
        self._calls[-1].loops.pop()
        self.lines += f"br label %{top}", f"{end}:"

    def _branch(self, test: ast.expr, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        yes, no, end = self._label(), self._label(), self._label()
        self.lines += f"br i1 {self._flag(self._value(test))}, label %{yes}, label %{no}", f"{yes}:"
        then()
        self.lines += f"br label %{end}", f"{no}:"
        otherwise()
        self._enter(end)

    def _values(self, node: ast.expr) -> list[_Operand]:
        match node:
            case ast.Tuple(parts):
                return list(map(self._value, parts))
            case ast.Call(ast.Name(name), parts):
                call, arguments = self._calls[-1], list(map(self._argument, parts))
                built_in = self._built_in(name, *(each for each in arguments if isinstance(each, _Operand)))
                return [built_in] if built_in else self.call(call.names.get(name) or call.namespace[name], arguments)
        return [self._value(node)]

    def _argument(self, node: ast.expr) -> Any:
        call = self._calls[-1]
        match node:
            case ast.Lambda():
                return _Lambda(node, call)
            case ast.Attribute(ast.Name(name), part):
                return call.names[name][part]
            case ast.Name(name) if isinstance(call.names.get(name), _Array | _Lambda | dict):
                return call.names[name]
        return self._value(node)

    def _value(self, node: ast.expr) -> _Operand:
        match node:
            case ast.Constant(int() | float() as value):
                return _number(value)
            case ast.Name(name):
                return self._get(name) if name in self._calls[-1].names else _number(self._calls[-1].namespace[name])
            case ast.Attribute():
                number: _Operand = self._argument(node)
                return number
            case ast.Subscript():
                element, address = self._element(node)
                loaded = self._emit(element, f"load {element}, ptr {address}")
                return loaded if element in (_INT, _FLOAT) else self._convert("sext", loaded, _INT)
            case ast.BinOp(left, operator, right):
                return self._binary(operator, self._value(left), self._value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self._negated(self._value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self._compare(ast.Eq(), self._value(operand), _number(0))
            case ast.Compare(left, [comparison], [right]):
                return self._compare(comparison, self._value(left), self._value(right))
            case ast.BoolOp(operator, [first, *rest]):  # used only as a test, so its value is just true or false
                later = ast.BoolOp(operator, rest) if len(rest) > 1 else rest[0]
                sides = (later, ast.Constant(0)) if isinstance(operator, ast.And) else (ast.Constant(1), later)
                return self._value(ast.IfExp(first, *sides))
            case ast.IfExp(test, then, otherwise):
                place = self._label()
                self._branch(
                    test, lambda: self._set(place, self._value(then)), lambda: self._set(place, self._value(otherwise))
                )
                return self._get(place)
            case ast.Call():
                return self._values(node)[0]
        raise SyntaxError(f"a loop cannot hold {ast.unparse(node)}")

    def _built_in(self, name: str, *args: _Operand) -> _Operand | None:
        match name, args:
            case "min" | "max", (left, right):
                return self._select(self._compare(ast.Lt() if name == "min" else ast.Gt(), left, right), left, right)
            case "abs", (value,):
                return self._built_in("max", value, self._negated(value))
            case "float", (value,):
                return self._as_float(value)
            case "int", (value,):
                return value if value.type == _INT else self._convert("fptosi", value, _INT)
            case "floor", (value,):
                return (
                    value
                    if value.type == _INT
                    else self._emit(_FLOAT, f"call double @llvm.floor.f64(double {value.text})")
                )
            case "divide", (left, right):
                return self._emit(_FLOAT, f"fdiv double {self._as_float(left).text}, {self._as_float(right).text}")
            case "bits" | "real", (value,):
                return self._convert("bitcast", value, _INT if name == "bits" else _FLOAT)
        return None

    def _binary(self, operator: ast.operator, left: _Operand, right: _Operand) -> _Operand:
        left, right = self._alike(left, right)
        prefix, operands = "f" * (left.type == _FLOAT), f"{left.type} {left.text}, {right.text}"
        if isinstance(operator, ast.FloorDiv):  # of integers that are not negative
            return self._emit(_INT, f"udiv {operands}")
        if not isinstance(operator, ast.Mod):
            return self._emit(left.type, f"{prefix}{_BINARY[type(operator)]} {operands}")
        # The machine's remainder has the sign of the dividend, and Python's that of the divisor.
        rest, zero = self._emit(left.type, f"{prefix or 's'}rem {operands}"), _number(0)
        differs = self._compare(ast.NotEq(), self._compare(ast.Lt(), rest, zero), self._compare(ast.Lt(), right, zero))
        moves = self._binary(ast.BitAnd(), differs, self._compare(ast.NotEq(), rest, zero))
        return self._select(moves, self._binary(ast.Add(), rest, right), rest)

    def _compare(self, comparison: ast.cmpop, left: _Operand, right: _Operand) -> _Operand:
        left, right = self._alike(left, right)
        on_integers, on_floats = _COMPARISONS[type(comparison)]
        test = f"fcmp {on_floats}" if left.type == _FLOAT else f"icmp {on_integers}"
        return self._convert("zext", self._emit("i1", f"{test} {left.type} {left.text}, {right.text}"), _INT)

    def _negated(self, value: _Operand) -> _Operand:
        return self._emit(value.type, f"{'fneg double' if value.type == _FLOAT else 'sub i64 0,'} {value.text}")

    def _select(self, test: _Operand, then: _Operand, otherwise: _Operand) -> _Operand:
        (kind, first), (_, second) = self._alike(then, otherwise)
        return self._emit(kind, f"select i1 {self._flag(test)}, {kind} {first}, {kind} {second}")

    def _alike(self, left: _Operand, right: _Operand) -> tuple[_Operand, _Operand]:
        return (left, right) if left.type == right.type else (self._as_float(left), self._as_float(right))

    def _as_float(self, value: _Operand) -> _Operand:
        return value if value.type == _FLOAT else self._convert("sitofp", value, _FLOAT)

    def _convert(self, how: str, value: _Operand, wanted: str) -> _Operand:
        return self._emit(wanted, f"{how} {value.type} {value.text} to {wanted}")

    def _flag(self, value: _Operand) -> str:
        return self._emit("i1", f"icmp ne {value.type} {value.text}, 0").text

    def _assign(self, target: ast.expr, value: _Operand) -> None:
        if isinstance(target, ast.Name):
            self._set(target.id, value)
        else:
            self._store(value, *self._element(target))

    def _element(self, node: ast.expr) -> tuple[str, str]:
        assert isinstance(node, ast.Subscript)
        (element, start), index = self._argument(node.value), self._value(node.slice)
        return element, self._emit("ptr", f"getelementptr inbounds {element}, ptr {start}, i64 {index.text}").text

    def _set(self, name: str, value: _Operand) -> None:
        names = self._calls[-1].names
        if name not in names:
            names[name] = _Operand(value.type, f"%{self._label()}")
            self.places.append(f"{names[name][1]} = alloca {value.type}")
        self._store(value, *names[name])

    def _get(self, name: str) -> _Operand:
        kind, address = self._calls[-1].names[name]
        return self._emit(kind, f"load {kind}, ptr {address}")

    def _store(self, value: _Operand, kind: str, address: str) -> None:
        if kind != value.type:
            value = self._as_float(value) if kind == _FLOAT else self._convert("trunc", value, kind)
        self.lines.append(f"store {kind} {value.text}, ptr {address}")

    def _emit(self, kind: str, instruction: str) -> _Operand:
        result = _Operand(kind, f"%{self._label()}")
        self.lines.append(f"{result.text} = {instruction}")
        return result

    def _label(self) -> str:
        return f"n{next(self._numbers)}"

    def _enter(self, label: str) -> None:
        self.lines += f"br label %{label}", f"{label}:"

    def _leave(self, instruction: str) -> None:
        self.lines += instruction, f"{self._label()}:"
