"""What the clauses and the names of a query resolve to."""

import pytest

from retroscope.rql.tree import NODES, NULL, Bound, Const, Each, Episodes, NodeChoice, NodeNames, Summary, Var, op
from tests.support.catalog import NOW, checked, condition

VR1 = Var("setd", "vr1")
MS = 10**6


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        ("", {"nodes": NodeChoice(), "start": None, "end": None, "shape": None, "order": None, "limit": None}),
        ("AT ALL_NODES", {"nodes": NodeChoice(), "live": False}),
        ("AT LIVE NODES", {"nodes": NodeChoice(), "live": True}),
        (
            "AT NODES web-1.example.org:2181, 4, 'n1'",
            {"nodes": NodeChoice(NodeNames(frozenset({"web-1.example.org:2181", "4", "n1"})))},
        ),
        ('ON TIME "2026-01-01"', {"start": NOW, "end": NOW}),
        ('ON TIME 1767225600000 TO "2026-01-01T01:00:00.000000007+01:00"', {"start": NOW, "end": NOW + 7}),
        ("ON TIME “2026–01–01 00:00”", {"start": NOW}),
        ("LAST 1.5s", {"start": NOW - 1500 * MS, "end": NOW}),
        ("EPISODES", {"shape": Episodes(0)}),
        ("EPISODES LASTING 250us", {"shape": Episodes(250_000)}),
        ("SUMMARY", {"shape": Summary(None)}),
        ("SUMMARY EVERY 10ms LIMIT 0", {"shape": Summary(10 * MS), "limit": 0}),
    ],
)
def test_clauses(clauses, expected):
    query = checked(f"SELECT vr1 FROM setd {clauses}")
    assert {name: getattr(query, name) for name in expected} == expected


def test_explain_per_key_and_order():
    query = checked("EXPLAIN SELECT version FROM znodes PER KEY ORDER BY key DESC")
    assert (query.explain, query.per_key, query.order.column, query.order.descending) == (True, True, "key", True)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("SELECT * FROM setd", ["vr1", "x"]),
        ("SELECT * FROM setd, raft", ["head", "peers", "raft.x", "vr1", "setd.x"]),
        ("SELECT setd.vr1, MAX(vr1) - 1, MIN(vr1) AS low FROM setd", ["setd.vr1", "MAX(vr1) - 1", "low"]),
    ],
)
def test_columns_are_named_as_written(text, columns):
    assert [item.name for item in checked(text).items] == columns


def test_a_star_qualifies_a_variable_named_like_a_rows_own_column():
    assert "words.time" in [item.name for item in checked("SELECT * FROM words").items]


def test_variables_in_when_make_cuts_too():
    assert checked("SELECT vr1 FROM setd, raft WHEN MAX(raft.x) > 1").variables == (Var("raft", "x"), VR1)


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("FORALL v IN vr1 : (v)", op("not", op("exists", Each("v", VR1, op("not", Bound("v")))))),
        ("EXISTS a, b IN NODES : (b)", op("exists", Each("a", NODES, op("exists", Each("b", NODES, Bound("b")))))),
        ("COUNT(1 FOR v IN vr1 IF v)", op("count", Each("v", VR1, op("if", Bound("v"), Const(1), NULL)))),
        ("ALWAYS(TRUE, 1ms)", op("not", op("once", op("not", Const(True)), Const(0), Const(MS)))),
        ("NodeSum(vr1)", op("sum", VR1)),
        ("vr1[4]", op("at", VR1, Const("4"))),
        ("vr1[4].a[0]", op("item", op("item", op("at", VR1, Const("4")), Const("a")), Const(0))),
        ("vr1 = {1}", op("=", op("collect", VR1), op("set", Const(1)))),
        ("1 IN (1)", op("in", Const(1), op("set", Const(1)))),
        ("1 IN (2, NULL)", op("or", op("=", Const(1), Const(2)), op("=", Const(1), NULL))),
        ("EXISTS n IN NODES : (n = 4)", op("exists", Each("n", NODES, op("=", Bound("n"), Const("4"))))),
        ("EXISTS x IN vr1 : (x)", op("exists", Each("x", VR1, Bound("x")))),
    ],
)
def test_shorthands_are_written_out(text, tree):
    assert condition(text) == tree


def test_a_quantifier_does_not_capture_the_names_inside_an_alias():
    query = checked("SELECT MAX(v FOR v IN x) AS top FROM setd WHEN EXISTS v IN vr1 : (v > top)")
    top = op("max", Each("v_2", Var("setd", "x"), Bound("v_2")))
    assert query.when == op("exists", Each("v", VR1, op(">", Bound("v"), top)))


def test_node_follows_a_member_back_to_the_value_that_holds_it():
    query = checked("SELECT EXISTS s IN peers : (EXISTS p IN s : (NODE(p) = p)) AS own FROM raft")
    inner = Each("p", Bound("s"), op("=", op("node", Bound("s")), Bound("p")))
    assert query.items[0].expr == op("exists", Each("s", Var("raft", "peers"), op("exists", inner)))
