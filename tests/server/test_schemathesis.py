"""Generated requests against real servers: each gets an answer or a reason, as the OpenAPI document says.

FUZZ_EXAMPLES=1000 makes a longer run, with a new seed.
"""

import contextlib
import copy
import json
import os
import subprocess
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from retroscope.blockstore.store import Store
from retroscope.server import completion, timeline
from retroscope.server.queries import Refusal
from tests.support.command_line import COMMAND
from tests.support.learner import constant, row_of, saved, scan
from tests.support.serving import Serving
from tools.fuzz import queries
from tools.fuzz.trees import mutate_tree

pytestmark = pytest.mark.usefixtures("servers_allowed")

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 30))
SETTINGS = settings(
    max_examples=EXAMPLES,
    derandomize="FUZZ_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
HANG_S = 60
NODE = "n1"
TIMES = ["1950-01-01", "2026-01-01T00:00:00.002Z", "2026-01-01T00:00:00.002000001Z", "2026-01-02", "2199-12-31T23:59"]
PLAN_PARTS = [
    *(None, True, [], {}, 0, 0.5, 1024, 1e300, 1e-320),
    *("", "Plans", "Filter", "Alias", "Gather", "Hash Join", "Limit", "Right", "SubPlan", "HASH_JOIN", "~²", "٣"),
    *("(size < 1e999)", "(size < '0001-01-01'::date)", "(day > '9999-12-31 23:59:59-23'::timestamp)", "(" * 2000),
    *("a IN (1, 'x') AND NOT b", f"(size < {'9' * 5000})", "'", '/*+ Rows("items" "a" #1e999) */', "/* job='\0' */"),
]


def document(path, body):
    """Describe a POST route that no server's document lists."""

    def content(schema):
        return {"description": "", "content": {"application/json": {"schema": schema}}}

    responses = {"200": content({"type": "object"}), "400": content(Refusal.model_json_schema())}
    post = {"requestBody": content(body) | {"required": True}, "responses": responses}
    return {"openapi": "3.1.0", "info": {"title": "", "version": ""}, "paths": {path: {"post": post}}}


def send(case, url):
    """Return the response. Of a stream of events, which has no end, only the first is read."""
    with requests.Session() as session:
        session.trust_env = False
        with session.request(**case.as_transport_kwargs(base_url=url), stream=True, timeout=HANG_S) as response:
            if response.headers["content-type"].startswith("text/event-stream"):
                response._content = next(response.iter_lines(None, delimiter=b"\n\n")) + b"\n\n"
            assert response.content or response.headers["retroscope-rows"] == "0"
    return response


def check_stream(response):
    if response.headers["content-type"] == "application/jsonl":
        kinds = [json.loads(line)["type"] for line in response.content.splitlines()]
        assert (kinds[0], kinds[-1] in ("end", "error")) == ("head", True)
    elif response.headers["content-type"].startswith("text/event-stream"):
        name, data = response.content.strip().splitlines()
        assert (name, "warnings" in json.loads(data.removeprefix(b"data: "))) == (b"event: update", True)


def statuses_of(operation, url, make_sensible):
    """Check the responses to valid and invalid requests, and count their statuses.

    A generated query or plan is refused whatever else the request holds, so `make_sensible` puts in a real one.
    """
    statuses = Counter()

    def check(case):
        response = send(case, url)
        statuses[response.status_code] += 1
        # Valid by the schema is not valid RQL.
        case.validate_response(response, excluded_checks=[schemathesis.checks.positive_data_acceptance])
        if response.ok:
            check_stream(response)
        else:
            assert response.json()["error"].strip()

    def check_sensible(case, seed):
        case.path_parameters = dict.fromkeys(case.path_parameters or (), "m")
        fields = case.query if case.method == "GET" else case.body
        if isinstance(fields, dict):
            make_sensible(fields, Random(seed))
        check(case)

    SETTINGS(given(operation.as_strategy())(check))()
    # No name in a path is invalid.
    for mode in GenerationMode if operation.body or operation.query else [GenerationMode.POSITIVE]:
        SETTINGS(given(operation.as_strategy(mode), st.integers())(check_sensible))()
    print(operation.label, dict(statuses))
    return statuses


def with_query(fields, random):
    text = random.choice(queries.seeds())
    for _ in range(random.randrange(3)):
        text = queries.mutate(text, random) or text
    start, end = sorted(random.choices(TIMES, k=2))
    texts = {"query": text.decode(), "start": start, "end": end, "time": end}
    fields.update({name: text for name, text in texts.items() if isinstance(fields.get(name), str)})
    if isinstance(nodes := fields.get("nodes"), list):
        fields["nodes"] = [NODE if isinstance(node, str) else node for node in nodes]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    queries.fill(Store.open(folder, create=True))
    (monitors := folder / "monitors.toml").write_text('[[monitor]]\nname = "m"\nquery = "SELECT x FROM log"')
    with Serving(folder, "--timeout", "10s", "--monitors", monitors) as server:
        yield server
    assert (server.process.returncode, server.output.count("\n")) == (0, 1), server.output


def operations(described):
    return [each.ok() for each in schemathesis.openapi.from_dict(described).get_all_operations()]


def test_every_route_of_the_document(server):
    found = {
        each.label: statuses_of(each, server.url, with_query)
        for each in operations(server.http.get("/openapi.json").json())
    }
    assert all(statuses[200] for statuses in found.values())
    refusing = {label for label, statuses in found.items() if statuses[400]}
    assert refusing == {"GET /api/watch", *(f"POST /api/{name}" for name in ("query", "stream", "download", "retire"))}


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("outline", timeline.Question),
        ("timeline", timeline.RangeQuestion),
        ("moment", timeline.MomentQuestion),
        ("edition", timeline.EditionQuestion),
    ],
)
def test_the_web_consoles_routes(server, route, body):
    (operation,) = operations(document(f"/api/console/{route}", body.model_json_schema()))
    assert statuses_of(operation, server.url, with_query).keys() == {200, 400}


def test_completion_anywhere_in_any_query(server):
    def with_caret(fields, random):
        query = {"query": ""}
        with_query(query, random)
        caret = random.randint(0, len(query["query"]))
        fields.update(before=query["query"][:caret], after=query["query"][caret:])

    (operation,) = operations(document("/api/console/complete", completion.Caret.model_json_schema()))
    assert statuses_of(operation, server.url, with_caret).keys() == {200, 400}


@contextlib.contextmanager
def serving_models(feedback):
    environment = os.environ | {"RETROSCOPE_TOKEN": ""}
    command = [*COMMAND, "learner", "serve", "--feedback", feedback, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()
        assert process.stderr.read() == ""


def test_the_learners_service(tmp_path):
    fields = {"plan": {}, "job": {"type": "string"}, "account": {"type": "string"}}
    body = {"type": "object", "properties": fields, "required": ["plan"], "additionalProperties": False}
    (operation,) = operations(document("/api/models", body))
    sides = [scan(table=table)[0]["Plan"] for table in ("items", "orders")]
    join = {"Node Type": "Hash Join", "Plan Rows": 5, "Hash Cond": "(items.id = orders.id)", "Plans": sides}
    profile = json.loads((Path(__file__).parents[1] / "learner" / "duckdb-1.5.5.json").read_text())
    plans = [scan(), {"Plan": join, "Query Text": "SELECT 1"}, profile]

    def with_plan(fields, random):
        plan = copy.deepcopy(random.choice(plans))
        for _ in range(random.randrange(4)):
            mutate_tree(plan, random, PLAN_PARTS)
        if "plan" in fields:
            fields["plan"] = plan

    with serving_models(saved(tmp_path / "feedback.json", constant([(row_of(plan), 400) for plan in plans]))) as url:
        assert statuses_of(operation, url, with_plan).keys() == {200, 400}
