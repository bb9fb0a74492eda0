"""Random, mostly well-typed expression texts, weighted towards the shapes that a planner rewrites."""

from contextlib import contextmanager
from typing import NamedTuple

from retroscope.rql.times import parse_duration

KINDS = {
    **dict.fromkeys(["x", "y", "term", "big", "load", "num"], "number"),
    "up": "bool",
    "role": "text",
    "vote": "text",
    "mixed": "mixed",
    "head": "record",
    "peers": "texts",
    "ids": "numbers",
    "queue": "numbers",
}
ILL_TYPED_SHARE = 0.02


class Variable(NamedTuple):
    text: str
    name: str
    is_keyed: bool
    can_index: bool

    @property
    def kind(self):
        return KINDS[self.name]


class Name(NamedTuple):
    """A bound name."""

    text: str
    kind: str  # "node" if it is bound over NODES
    has_node: bool  # NODE() takes it
    is_written: bool = False  # it is bound over a variable, so AGE() and KEY() take it


class Expressions:
    """Each method returns text that binds tightly enough to be the operand of an operator on its type."""

    def __init__(self, rng, variables, nodes, durations, *, has_prev=True):
        self.rng = rng
        self.variables = variables
        self.nodes = nodes
        self.durations = durations
        self.has_prev = has_prev
        self.used = []
        self._bound = []

    def use(self, variable):
        self.used.append(variable)
        return variable.text

    def comparison(self):
        return self.rng.choice(["<", "<=", ">", ">=", "<", "<=", ">", ">=", "=", "==", "!="])

    def constant(self):
        if self.rng.random() < 0.04:
            return self.rng.choice(["9223372036854775807", "-9223372036854775808", "1e16", "9007199254740993", "NULL"])
        return str(self.rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, -1, 0.5, 1.5, 2.0, 0.1]))

    def condition(self, depth):
        if depth <= 0:
            return self._test()
        less = depth - 1
        return self._pick(
            (6, lambda: self._pair_of_values(less)),
            (4, lambda: self._pair_of_nodes(less)),
            (5, lambda: self._quantified(less)),
            (5, lambda: self._compare(self.number(depth), self._pick((3, self.constant), (2, lambda: self.number(1))))),
            (8, lambda: self._temporal(less)),
            (3, lambda: self._of_a_node(lambda: self._temporal(less))),
            (3, self._age_test),
            (1, lambda: self._of_a_node(self._life_test)),
            (2, self._goes_backwards),
            (3, lambda: self._set_test(less)),
            (2, self._test),
            (3, lambda: f"({self.condition(less)} {self._of('AND', 'OR', '&&', '||')} {self.condition(less)})"),
            (1, lambda: f"({self._of('NOT ', '!')}{self.condition(less)})"),
            (0.5, lambda: f"({self.condition(less)} ? {self.condition(less)} : {self.condition(less)})"),
            (0.5, lambda: f"({self.anything(less)} {self._of('=', '!=')} {self.anything(less)})"),
        )

    def number(self, depth):
        if depth <= 0:
            return self._pick((4, lambda: self._one("number")), (1, lambda: self._aggregate(0)))
        less = depth - 1
        return self._pick(
            (6, lambda: self._aggregate(depth)),
            (2, lambda: self._spread(less)),
            (2, lambda: self._one("number")),
            (2, lambda: f"({self.number(less)} {self._of(*'+-+-*/%')} {self._of(self.constant, self._leaf)()})"),
            (1, lambda: f"({self.number(less)} {self._of(*'+-*/%')} {self.number(less)})"),
            (1, lambda: f"{self._of('ABS', 'FLOOR', 'CEIL', '-')}({self.number(less)})"),
            (1, lambda: f"KTH({self._collection('number', less)}, {self._rank()})"),
            (1, lambda: f"{self._of('COUNT', 'CARDINALITY')}({self.set(less)})"),
            (1.5, lambda: self._earlier(self.number, less)),
            (0.3, lambda: f"RUN({self._node()})"),
            (0.5, lambda: f"({self.condition(less)} ? {self.number(less)} : {self.constant()})"),
        )

    def text(self, depth):
        return self._pick(
            (3, lambda: self._one("text")),
            (0.7, self._some_key),
            (0.3, lambda: self._earlier(self.text, depth - 1)),
            (1, lambda: f"{self._of('MIN', 'MAX')}({self._collection('text', depth - 1)})"),
            (0.3, lambda: f"KTH({self._collection('text', depth - 1)}, {self._rank()})"),
        )

    def set(self, depth, member=None):
        member = member or self._of("number", "text")
        return self._pick(
            (3, lambda: self._one(member + "s")),
            (1, lambda: "{" + ", ".join(self._one(member) for _ in range(self.rng.randint(0, 3))) + "}"),
            (member == "text", lambda: "NODES"),
            (2 * self._has(member + "s"), lambda: f"FLATTEN({self.use(self._variable(member + 's'))})"),
            (2 * (depth > 0), lambda: "{" + self._generator(member, depth - 1) + "}"),
            (2 * (depth > 0), lambda: self._set_operation(member, depth - 1, "UNION", "INTERSECT", "\\")),
        )

    def anything(self, depth):
        return self._pick(
            (3, lambda: self._one(self.rng.choice(self.variables).kind)),
            (1, lambda: self._of(self.number, self.text, self.set, self.condition)(depth)),
            (0.8, lambda: self._earlier(self.anything, depth - 1)),
            (0.5, lambda: f"({self._test()} ? {self.number(0)} : {self.text(0)})"),
            (0.5, lambda: self._generator("mixed", 0).join("{}")),
        )

    def shown_age(self):
        """Return a use of ages that only an item may make."""
        return self._pick(
            (3, self._age),
            (1, lambda: f"({self._age()} {self._of(*'+-/')} {self.number(0)})"),
            (1, lambda: self._ages(self._of("SUM", "AVG", "COUNT"))),
        )

    def while_the_key_has_values(self, condition):
        """Return a condition that a key with no values cannot meet for long, so that such keys are likely to finish."""
        x = self.use(self.rng.choice([variable for variable in self.variables if variable.is_keyed]))
        has = self._of(f"COUNT({x}) > 0", f"EXISTS n IN NODES : ({x}[n] IS NOT NULL)")
        has = self._of(has, has, f"ONCE({has}, {self._window()})", f"PREV({has}, {self._duration()})")
        return f"({has} AND {condition})" if condition else has

    def remembering(self):
        """Return a condition with a look-back that has no far end, and whose value is likely to keep changing."""

        def part(depth):
            return self.condition(self._of(0, 0, depth))

        def look_back():
            window = self._of("", f", {self._duration()} TO INF")
            numbers = ["LAST_WHEN({}, {})", *["PREV(PREV({}))", "PREV(PREV({}), 2ns)"] * self.has_prev]
            return self._pick(
                (3, lambda: self._looking_back(f"SINCE({{}}, {{}}{window})", 1, part, part)),
                (1, lambda: self._looking_back(f"{self._of('ONCE', 'ALWAYS')}({{}}{window})", 1, part)),
                (1, lambda: self._looking_back("LAST_WHEN({}, {})", 1, part, part)),
                (3, lambda: self._compare(self._leaf(), remembered(self._of(*numbers)))),
                (1, lambda: f"({self.anything(0)} = {self._looking_back(numbers[0], 0, self.anything, part)})"),
            )

        def remembered(form):
            return self._looking_back(form, 0, *[self.number, part][: form.count("{}")])

        return self._pick(
            (2, look_back), (2, lambda: self._of_a_node(look_back)), (1, lambda: self._of_a_pair(look_back))
        )

    def _of_a_pair(self, make):
        with self._binding(2, "node", True) as names:
            return self._quantifier(names, "NODES", make())

    def _of(self, *choices):
        return self.rng.choice(choices)

    def _pick(self, *weighted):
        weights, makers = zip(*weighted, strict=True)
        return self.rng.choices(makers, weights)[0]()

    def _leaf(self):
        return self.number(0)

    def _has(self, kind):
        return any(variable.kind == kind for variable in self.variables)

    def _has_on_a_node(self, kind):
        return any(variable.kind == kind and variable.can_index for variable in self.variables)

    def _variable(self, *kinds):
        """Choose a variable, by preference one that the query already uses."""
        fitting = [variable for variable in self.variables if variable.kind in kinds]
        if not fitting or self.rng.random() < ILL_TYPED_SHARE:
            return self.rng.choice(self.variables)
        return self.rng.choice(fitting + [variable for variable in self.used if variable in fitting])

    @contextmanager
    def _binding(self, count, kind, has_node, is_written=False):
        outer = self._bound
        letter = "n" if kind == "node" else "v"
        names = [Name(f"{letter}_{len(outer) + i}", kind, has_node, is_written) for i in range(count)]
        self._bound = outer + names
        yield [name.text for name in names]
        self._bound = outer

    def _looking_back(self, form, depth, *makers):
        outer = self._bound
        # The barred names stay in the list, so that new ones are numbered after them.
        self._bound = [name if name.kind == "node" else Name(name.text, "barred", False) for name in outer]
        text = form.format(*(make(depth) for make in makers))
        self._bound = outer
        return text

    def _duration(self):
        return self._of("0s", *self.durations, *self.durations[:-1])

    def _window(self):
        near, far = sorted([self._duration(), self._duration()], key=parse_duration)
        return self._of(far, self._duration(), f"{near} TO {far}", f"{near} TO {far}", f"{near} TO INF")

    def _prev(self):
        return "PREV({})" if self.has_prev and self.rng.random() < 0.45 else f"PREV({{}}, {self._duration()})"

    def _earlier(self, make, depth):
        if self.rng.random() < 0.3:
            return self._looking_back("LAST_WHEN({}, {})", depth, make, self.condition)
        return self._looking_back(self._prev(), depth, make)

    def _of_a_node(self, make):
        """Quantify over NODES, or count them."""
        if len(self._bound) > 1:
            return make()
        with self._binding(1, "node", True) as (n,):
            body = make()
        counted = self._compare(f"COUNT({n} FOR {n} IN NODES IF {body})", self._of("1", "2"))
        return self._of(counted, *[self._quantifier([n], "NODES", body)] * 2)

    def _life_test(self):
        run = f"RUN({self._node()})"
        tests = [f"ALIVE({self._node()})", f"(NOT ALIVE({self._node()}))", self._compare(run, self._of("1", "2"))]
        return self._pick(
            (4, lambda: self.rng.choice(tests)),
            (1, lambda: f"({run} > {self._looking_back(self._prev(), 0, lambda _: f'RUN({self._node()})')})"),
            (0.5, lambda: f"ALIVE({self._one('mixed' if self._has_on_a_node('mixed') else 'text')})"),
        )

    def _written_names(self):
        return [name.text for name in self._bound if name.is_written]

    def _some_key(self):
        if names := self._written_names():
            return f"KEY({self.rng.choice(names)})"
        variable = self.rng.choice([variable for variable in self.variables if variable.is_keyed] or self.variables)
        with self._binding(1, variable.kind, True, True) as (v,):
            return f"{self._of('MIN', 'MAX')}(KEY({v}) FOR {v} IN {self.use(variable)} IF {self._test()})"

    def _one_age(self):
        """Return the age of one value, or None if no value can be named here."""
        if (names := self._written_names()) and self.rng.random() < 0.85:
            return f"AGE({self.rng.choice(names + names[-1:])})"
        indexable = [variable for variable in self.variables + self.used if variable.can_index]
        return f"AGE({self.use(self.rng.choice(indexable))}[{self._node()}])" if indexable else None

    def _ages(self, function):
        variable = self.rng.choice(self.variables + self.used)
        over_nodes = variable.can_index and self.rng.random() < 0.3
        with self._binding(1, *(("node", True) if over_nodes else (variable.kind, True, True))) as (v,):
            x, test = self.use(variable), f" IF {self._test()}" * (self.rng.random() < 0.3)
            return (
                f"{function}("
                + (f"AGE({x}[{v}]) FOR {v} IN NODES" if over_nodes else f"AGE({v}) FOR {v} IN {x}")
                + f"{test})"
            )

    def _age(self):
        """Return an age, or the least or greatest of some."""
        one, function = self._one_age(), self._of("MIN", "MAX")
        if one is None or (not self._bound and self.rng.random() < 0.5):
            return self._ages(function)
        other = self.rng.random() < 0.1 and self._one_age()
        return f"{function}({{{one}, {other}}})" if other else one

    def _age_test(self):
        def test():
            duration = self._duration()
            return self._compare(self._age(), self._of(*[duration] * 8, f"{duration} + 0.5", f"2 * {duration}"))

        if self._bound or self.rng.random() < 0.5:
            return test()
        if self.rng.random() < 0.4:
            return self._of_a_node(test)
        variable = self.rng.choice(self.variables + self.used)
        with self._binding(1, variable.kind, True, True) as names:
            return self._quantifier(names, self.use(variable), self._conjunction([test()], 0))

    def _node(self):
        bound = [n.text if n.kind == "node" else f"NODE({n.text})" for n in self._bound if n.has_node]
        votes = [variable for variable in self.variables if variable.name == "vote" and variable.can_index]
        if votes and self.rng.random() < 0.15:
            return f"{self.use(votes[0])}[{self._node()}]"
        if bound and self.rng.random() < 0.9:
            return self.rng.choice(bound + bound[-1:])
        node = self.rng.choice(self.nodes)
        return node if node.isdigit() else f'"{node}"'

    def _one(self, kind):
        """Return a bound name, or a variable on one node, or a part of either, that has a value of this kind."""
        parts = {"number": {"record": ".index", "numbers": f"[{self._of(0, 0, 1, -1)}]"}, "text": {"record": ".digest"}}
        suffixes = {kind: "", **{**parts, "texts": {"record": ".peers"}}.get(kind, {})}
        if self.rng.random() < 3 * ILL_TYPED_SHARE:
            suffixes.setdefault("mixed", self._of("", "", ".index", "[0]"))
        names = [name for name in self._bound if name.kind in suffixes]
        if names and self.rng.random() < 0.85:
            name = self.rng.choice(names + names[-1:])
            return name.text + suffixes[name.kind]
        if fitting := [variable for variable in self.variables if variable.kind in suffixes and variable.can_index]:
            variable = self.rng.choice(fitting + [variable for variable in self.used if variable in fitting])
            return f"{self.use(variable)}[{self._node()}]{suffixes[variable.kind]}"
        if kind in ("number", "text") and self._has(kind):
            return f"{self._of('MIN', 'MAX')}({self.use(self._variable(kind))})"
        node = f'"{self.nodes[0]}"'
        literals = {"text": node, "texts": "NODES", "numbers": "{1, 2}", "bool": "TRUE", "record": "NULL"}
        return literals.get(kind) or self.constant()

    def _compare(self, left, right):
        return "({1} {0} {2})".format(self.comparison(), *self._of((left, right), (left, right), (right, left)))

    def _test(self):
        """Return a condition on one or two values, most often those of the innermost bound name."""
        kind = self._bound[-1].kind if self._bound else "node"
        if kind in ("node", "barred") or self.rng.random() < 0.15:
            kind = self.rng.choice(self.variables + self.used).kind
        value = self._one(kind)
        usual = {
            "number": lambda: self._compare(value, self._pick((3, self.constant), (2, self._leaf))),
            "text": lambda: self._of(f'({value} = "leader")', f'({value} != "n1")', self._compare(value, '"leader"')),
            "bool": lambda: self._of(value, f"(NOT {value})", f"({value} = TRUE)", f"({value} != FALSE)"),
            "mixed": lambda: f"({value} {self._of('=', '!=')} {self._of('1', 'TRUE', '{1, 2}', self._one('mixed'))})",
            "record": lambda: self._compare(f"{value}.index", self.constant()),
            "numbers": lambda: f"({self._one('number')} {self._of('IN', 'NOTIN', 'NOT IN')} {value})",
            "texts": lambda: f"({self._node()} {self._of('IN', 'NOTIN')} {value})",
        }
        return self._pick(
            (12, usual[kind]),
            (1, lambda: f"({value} IS {self._of('', 'NOT ')}NULL)"),
            (1.2, self._life_test),
            (1, self._age_test),
            (1 * bool(self._written_names()), lambda: self._compare(self._some_key(), self._of('"/a"', '"/b"'))),
            (0.7 * (kind == "number"), lambda: f"({value} {self._of('IN', 'NOT IN')} (1, {self.constant()}))"),
            (0.5 * (kind == "text"), lambda: f'({value} IN ("leader", "n2", "a"))'),
            (0.5 * bool(self._bound), lambda: f"({self._node()} {self._of('=', '!=')} {self._node()})"),
        )

    def _source(self, kind=None):
        """Return what a name can range over, the name's kind, whether NODE() takes it, and whether AGE() does."""
        roll = self.rng.random()
        if roll < 0.35 and any(variable.can_index for variable in self.variables):
            return "NODES", "node", True, False
        if roll < 0.45:
            member = kind if kind in ("number", "text") else self._of("number", "text")
            source = self.set(0, member)
            is_on_a_node = source.endswith("]") and not source.startswith("v_")
            return (source, "node", True, False) if source == "NODES" else (source, member, is_on_a_node, False)
        variable = self._variable(kind) if self._has(kind) and roll < 0.9 else self.rng.choice(self.variables)
        return self.use(variable), variable.kind, True, True

    def _quantifier(self, names, source, body):
        if self.rng.random() < 0.25:
            return f"FORALL {', '.join(names)} IN {source} : ({self._of('', 'NOT ')}({body}))"
        if self.rng.random() < 0.1:
            return "".join(f"EXISTS {name} IN {source} : (" for name in names) + body + ")" * len(names)
        return f"EXISTS {', '.join(names)} IN {source} : ({body})"

    def _quantified(self, depth):
        source, *traits = self._source()
        if len(self._bound) > 2:
            return self._test()
        with self._binding(self._of(1, 1, 1, 2), *traits) as names:
            return self._quantifier(names, source, self.condition(depth))

    def _related(self, a, b):
        """Compare two numbers, as a staleness query does."""
        a, b = self._of((a, b), (b, a))
        limit = self._pick((8, self.constant), (1, lambda: self._aggregate(0)))
        return self._pick(
            (4, lambda: self._compare(f"{a} - {b}", limit)),
            (2, lambda: self._compare(f"ABS({a} - {b})", limit)),
            (2, lambda: self._compare(a, f"{b} {self._of(*'+-+-*')} {limit}")),
            (2, lambda: self._compare(a, b)),
            (1, lambda: self._compare(f"{a} {self._of(*'+*/')} {b}", limit)),
        )

    def _conjunction(self, terms, depth):
        if self.rng.random() < 0.2:
            terms.append(self.condition(depth))
        self.rng.shuffle(terms)
        return self._of(*[" AND "] * 9, " OR ").join(terms)

    def _pair_of_values(self, depth):
        variable = self._variable("number") if self.rng.random() < 0.7 else self.rng.choice(self.variables)
        if len(self._bound) > 1:
            return self._test()
        with self._binding(2, variable.kind, True, True) as (a, b):
            distinct = f"NODE({a}) != NODE({b})"
            if variable.kind == "number" and self.rng.random() < 0.8:
                terms = [self._related(a, b)] + [distinct] * (self.rng.random() < 0.1)
            elif variable.kind == "record":
                terms = [f"{a}.index = {b}.index", self._of(f"{a}.digest != {b}.digest", distinct)]
            elif variable.kind in ("numbers", "texts") and self.rng.random() < 0.6:
                terms = [self._of(f"CARDINALITY({a} INTERSECT {b}) = 0", f"{a} ISPROPSUBSET {b}")]
            else:
                terms = self._of([f"{a} != {b}"], [f"{a} = {b}", distinct])
            body = self._conjunction(terms, depth)
        if variable.kind == "number" and self.rng.random() < 0.15:
            other = self.use(self._variable("number"))
            inner = self._quantifier([b], other, body)
            return self._quantifier([a], self.use(variable), inner)
        return self._quantifier([a, b], self.use(variable), body)

    def _pair_of_nodes(self, depth):
        """Return the shape of "two leaders in one term": a filter on each node, equalities, and one inequality."""
        indexable = [variable for variable in self.variables if variable.can_index]
        if not indexable or len(self._bound) > 1:
            return self._pair_of_values(depth)
        outer = self._bound
        self._bound = [Name(name.text, "barred", False) for name in outer]
        with self._binding(1, "node", True) as (a,):
            filter_of_a = self._test()
        self._bound = outer
        with self._binding(2, "node", True) as (a, b):
            filters = [filter_of_a, filter_of_a.replace(a, b)]
            terms = self._of([], [], filters, filters, filters[:1], [filter_of_a, self._test()])
            for variable in self.rng.choices(indexable, k=self._of(0, 1, 1, 1, 2)):
                terms.append("{0}[{1}] = {0}[{2}]".format(self.use(variable), *self._of((a, b), (b, a))))
            last = self.rng.choice(indexable)
            terms.append(
                self._pick(
                    (3, lambda: f"{a} {self._of('!=', '!=', '!=', '<')} {b}"),
                    (2, lambda: f"{self.use(last)}[{a}] != {last.text}[{b}]"),
                    (4 * (last.kind == "number"), lambda: self._related(f"{self.use(last)}[{a}]", f"{last.text}[{b}]")),
                )
            )
            return self._quantifier([a, b], "NODES", self._conjunction(terms, depth))

    def _goes_backwards(self):
        variable = self._variable("number")
        if not variable.can_index:
            return self._compare(self._aggregate(0), self._earlier(self._aggregate, 0))
        with self._binding(1, "node", True) as (n,):
            now = f"{self.use(variable)}[{n}]"
            terms = [self._of(self._compare, self._compare, self._related)(now, self._prev().format(now))]
            return self._quantifier([n], "NODES", self._conjunction(terms, 0))

    def _temporal(self, depth):
        depth += self.rng.random() < 0.4
        if self.rng.random() < 0.2:
            return self._earlier(self.condition, depth)
        form = self._of("ONCE({}", "ONCE({}", "ALWAYS({}", "SINCE({}, {}", "SINCE({}, {}")
        form += f", {self._window()})" if self.rng.random() < 0.7 else ")"
        return self._looking_back(form, depth, *[self.condition] * form.count("{}"))

    def _generator(self, kind, depth):
        source, source_kind, *traits = self._source(kind)
        with self._binding(1, source_kind, *traits) as (name,):
            element = self.number(depth) if kind == "number" and self.rng.random() < 0.3 else self._one(kind)
            if kind == "mixed" or (kind == "text" and source_kind == "node" and self.rng.random() < 0.5):
                element = name
            condition = f" IF {self.condition(depth)}" if self.rng.random() < 0.6 else ""
            return f"{element} FOR {name} IN {source}{condition}"

    def _collection(self, kind, depth):
        return self._pick(
            (5 * self._has(kind), lambda: self.use(self._variable(kind))),
            (4 * (depth >= 0 and len(self._bound) < 3), lambda: self._generator(kind, depth)),
            (0.7, lambda: self._one(kind + "s")),
        )

    def _aggregate(self, depth):
        function = self._of("MIN", "MAX", "MIN", "MAX", "SUM", "AVG", "NodeSum", "COUNT", "COUNT", "CARDINALITY")
        counts = function in ("COUNT", "CARDINALITY")
        return f"{function}({self._collection(self._of('number', 'text', 'mixed') if counts else 'number', depth - 1)})"

    def _spread(self, depth):
        collection = self._collection("number", depth)
        return f"(MAX({collection}) - MIN({collection}))"

    def _rank(self):
        return self._pick(
            (5, lambda: self._of("1", "2", "2", "2", "3", "0", "NULL")),
            (3, lambda: self._of("FLOOR(COUNT(NODES) / 2) + 1", "COUNT(NODES) - 1", "CEIL(COUNT(NODES) / 2)")),
            (1, lambda: f"COUNT({self.use(self._variable('number'))})"),
            (0.2, lambda: "COUNT(NODES) / 2"),
        )

    def _set_operation(self, member, depth, *operators):
        left = self.use(self._variable(member)) if self.rng.random() < 0.3 else self.set(depth, member)
        return f"({left} {self._of(*operators)} {self.set(depth, member)})"

    def _set_test(self, depth):
        member = self._of("number", "text")
        return self._pick(
            (2, lambda: self._set_operation(member, depth, "ISSUBSET", "ISPROPSUBSET")),
            (2, lambda: f"({self._one(member)} {self._of('IN', 'NOTIN')} {self.set(depth + 1, member)})"),
            (1, lambda: f"({self.constant()} {self._of('IN', 'NOT IN')} {self.use(self._variable('number'))})"),
            (1, lambda: f"({self.use(self._variable('number'))} {self._of('=', '!=')} {{{self._one('number')}}})"),
            (1, lambda: f"({self.set(depth, member)} {self._of('=', '!=')} {self.set(depth + 1, member)})"),
        )
