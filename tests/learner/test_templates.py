import pytest

from learner_bridge.plans.templates import is_explain, template_of


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("SELECT a FROM t WHERE b = 5;\n", "/* job='x' */ select A\n from T -- note\nwhere b=%s"),
        ("b = -1.5e3 AND c > .5", "b = %(low)s AND c > $2"),
        ("day >= DATE '2026-01-01'", "day >= %s"),
        ("a IN (1, -2, 3)", "a IN (%s)"),
        ("a = ANY(ARRAY[-1, 2])", "a = ANY(ARRAY[3])"),
        ("a BETWEEN -5 AND -1", "a BETWEEN 1 AND 5"),
        ("ORDER BY round(a, 1), 2 LIMIT 5", "ORDER BY round(a, 3), 2 LIMIT %s"),
        ("GROUP BY 1 UNION SELECT a, 1", "GROUP BY 1 UNION SELECT a, 2"),
        ("a = 'it''s -- /*' AND b", r"a = E'\'' AND b"),
        ("a = $x$ ' $$ $x$ AND b", "a = $$$$ AND b"),
        ("a % 2 = 0 AND b LIKE 'x%'", "a %% 2 = 0 AND b LIKE 'x%%'"),
    ],
)
def test_parameters_comments_case_and_spacing_do_not_count(one, other):
    assert template_of(one) == template_of(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("FROM t1", "FROM t2"),
        ('FROM "T"', 'FROM "t"'),
        ('FROM "a 1"', 'FROM "a 2"'),
        ("a - 1", "a + 1"),
        ("a < 1", "a <= 1"),
        ("a = '--' AND b", "a = '--' AND c"),
        ("a % size", "a % sum"),
        ("a - 1", "a 1"),
        ("ORDER BY 1 LIMIT 5", "ORDER BY 2 LIMIT 5"),
        ("GROUP BY 1", "GROUP BY 1, 2"),
        ("ORDER BY f(a) DESC, 2", "ORDER BY f(a) DESC, 3"),
        ("generate_series(1, 9)", "generate_series(1, 9, 3)"),
    ],
)
def test_all_else_does(one, other):
    assert template_of(one) != template_of(other)


def test_an_explain_is_known_by_its_first_word():
    assert is_explain("/* job='x' */ Explain (FORMAT JSON) SELECT 1")
    assert not any(map(is_explain, ["", "/* EXPLAIN */ SELECT 1", "SELECT 'EXPLAIN'"]))
