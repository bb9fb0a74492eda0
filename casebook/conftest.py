"""What the cases share: the fixture `report`, and the summary that it fills."""

from collections import defaultdict

import pytest

from retroscope import open as open_store

pytest_plugins = ["tests.support.needs", "tests.support.no_skips"]


@pytest.fixture
def report(retroscope, record_property):
    """`report(bug, subject, query)` tells the summary what the query finds in the test's store. It asserts nothing.

    `bug` is the heading, and `subject` is the release or the run that the test drove.
    """

    def add(bug, subject, query):
        result = open_store(retroscope.url).query(query)
        found = f"matches {result.cuts_matched:,} of" if result.cuts_matched else "no match in"
        line = f"{subject}: {found} {result.cuts_examined:,} cuts, {'complete' if result.complete else 'INCOMPLETE'}"
        record_property("casebook", (bug, " ".join(query.split()), line))

    return add


def pytest_terminal_summary(terminalreporter):
    bugs = defaultdict(lambda: defaultdict(list))
    for test in terminalreporter.getreports("passed"):
        for bug, query, line in (value for name, value in test.user_properties if name == "casebook"):
            bugs[bug][query].append(line)
    for bug, queries in bugs.items():
        terminalreporter.write_line(f"\n{bug}", bold=True)
        for query, lines in queries.items():
            terminalreporter.write_line("\n    ".join([f"  {query}", *lines]))
