"""No password reaches an error, a log, the telemetry or the feedback file."""

import traceback

import pytest

import retrolog
from learner_bridge import Advisor, LearnerError
from learner_bridge.feedback.registry import Accepted, Feedback
from learner_bridge.models.trial import run_trial
from learner_bridge.postgres import connected
from tests.support.command_line import run
from tests.support.learner import row_of, saved, scan

URL = "postgresql://app:hunter2@127.0.0.1:1/db"


def shown(caught):
    return "".join(traceback.format_exception(caught.value))


# Were one of these tried, it would be on a socket in a folder that does not exist, or on loopback's closed port 1.
@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://app:P@%2Fhunter2@127.0.0.1:1/db",
        "postgresql://app:P@%2Fx/hunter2@127.0.0.1:1/db",
        "postgresql://127.0.0.1:hunter2/x@127.0.0.1:1/db",
        "postgresql://127.0.0.1:hunter2/db",
        "postgresql://127.0.0.1:1?password=a@%2Fhunter2",
        "postgresql://app:a#b?hunter2@127.0.0.1:1/db",
        "host=127.0.0.1 port=1 password=a hunter2",
        "host=/none;password=hunter2",
    ],
)
def test_a_malformed_dsn(dsn):
    with pytest.raises(LearnerError) as caught, connected(dsn):
        pass
    assert "hunter2" not in shown(caught)


def test_a_url_given_as_the_feedback_file():
    with retrolog.connect("") as node, pytest.raises(LearnerError) as caught:
        Advisor(URL, node)
    assert "hunter2" not in shown(caught)


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER ROLE app PASSWORD 'hunter2'",
        "SELECT no_dblink('host=h password=hunter2')",
        "SELECT 1 'hunter2'",
        "SELECT 'hunter2",
    ],
)
def test_a_statement_that_has_no_plan(hinting_server, connection, tmp_path, caplog, sql):
    path = saved(tmp_path / "feedback.json", Feedback(accepted={"job": Accepted(frozenset(), "")}))
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        assert advisor.steer(connection, sql, job="job").endswith(sql)
    assert "hunter2" not in caplog.text
    with pytest.raises(LearnerError) as caught:
        run_trial(connection, Feedback(), {"job": [sql]})
    assert "hunter2" not in shown(caught)
    # The server logs a statement that fails, so it must not be asked to explain this one.
    assert not any("ALTER ROLE app" in log.read_text() for log in hinting_server.folder.glob("data/log/*.log"))


@pytest.mark.parametrize(
    "condition", ["(password = '{}'::text)", "(items.passwd = crypt('{}', salt))", "(url = 'ftp://app:{}@h')"]
)
def test_no_feature_is_made_from_a_password(condition):
    first, *others = (row_of(scan(condition=condition.format(word))).features for word in ("1234", "99", "hunter2"))
    assert others == [first, first]


def test_a_url_given_as_a_name(tmp_path):
    assert "hunter2" not in str(row_of(scan(), job=URL, account=URL, engine_version=URL))
    path = saved(tmp_path / "feedback.json", Feedback())
    ran = run("learner", "disable", "--feedback", path, "--job", URL, "--account", URL)
    assert "hunter2" not in ran.out + ran.err + path.read_text()
