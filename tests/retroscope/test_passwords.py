"""No password is shown or stored, however malformed or misplaced the URL that holds it."""

import logging
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import retrolog
import retroscope
from retroscope.cli.failures import explain
from tests.support.command_line import run

S3 = "bucket/store?endpoint_override=127.0.0.1:1&scheme=http&region=us-east-1"
MISPLACED = [
    "postgresql://app:hunter2@127.0.0.1:1/shop",
    "postgresql://app:P@hunter2/hunter2#?@127.0.0.1:1/shop",
    "postgresql://127.0.0.1:1/shop?password=hunter2",
    "app:hunter2@127.0.0.1:1",
    "host=127.0.0.1 password=hunter2",
]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    (folder / "rows.jsonl").write_text('{"time": 1700000000, "node": "n1", "x": 1}\n')
    assert run("import", folder / "rows.jsonl", "--store", folder / "store", "--log=app").status == 0
    return folder


@pytest.fixture(autouse=True)
def _nothing_is_stored(start, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(start, tmp_path / "work"))
    monkeypatch.delenv("RETROSCOPE_TOKEN", raising=False)
    yield
    for path in tmp_path.rglob("*"):
        assert "hunter2" not in str(path)
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


def refusal(kind, call):
    """Return all that a program can print of the error, and of those that led to it."""
    with pytest.raises(kind) as raised:
        call()
    said, error = "", raised.value
    while error:
        said += f"{error} {error!r}\n"
        error = error.__cause__ or error.__context__
    return said


@pytest.mark.parametrize("url", [MISPLACED[1], MISPLACED[4]], ids=["URL", "connection string"])
@pytest.mark.parametrize(
    "command",
    [
        "{}",
        "info --store=store {}",
        "info --store={}",
        "info --server={}",
        "info --store=store --format={}",
        "import {} --store=store",
        "import rows.jsonl --store={}",
        "import rows.jsonl --store=store --log={}",
        "import rows.jsonl --store=store --regex=(?P<time>1700000000).*(?P<x>1) --node-name={}",
        "import rows.jsonl --store=store --time={}",
        "query --store=store {}",
        "query --store=store --workers={} SELECT",
        "query --store=store --timeout={} SELECT",
        "serve --store=store --monitors={}",
        "serve --store=store --host={}",
        "serve --store=store --token-file={}",
        "ingest --store=store --from={}",
        "demo --store={}",
        "demo --kafka={}",
        "playback record rows.jsonl --repository={}",
    ],
)
def test_a_command_refuses_a_misplaced_url(command, url):
    ran = run(*(word.format(url) for word in command.split()))
    assert ran.status == 2
    assert "hunter2" not in ran.out + ran.err
    assert "Traceback" not in ran.err


def test_a_path_that_exists_is_no_url():
    Path("store").rename("run:1@host")
    Path("rows.jsonl").rename("run:2@host.jsonl")
    assert run("import", "run:2@host.jsonl", "--store=run:1@host", "--log=more").status == 0


@pytest.mark.parametrize(
    "url",
    [
        *MISPLACED,
        *map(Path, MISPLACED),
        Path(f"s3://key:hunter2@{S3}"),
        f"s3://key:P@hunter2@{S3}",
        f"s3://key:hunter2/hunter2@{S3}",
        f"s3://key:hunter2\nhunter2@{S3}",
        "http://app:hunter2@127.0.0.1:1",
        "http://app:hunter2/@127.0.0.1:1",
        "http://app:[hunter2]@127.0.0.1:1",
        "http://app:hunter2",
        "http://127.0.0.1:1/?token=hunter2",
    ],
)
def test_open_does_not_quote_it(url):
    assert "hunter2" not in refusal(retroscope.StoreError, lambda: retroscope.open(url).overview())


def test_a_token_that_no_header_can_hold_is_not_quoted():
    said = refusal(retroscope.StoreError, lambda: retroscope.open("http://127.0.0.1:1", token="hunter2\n").overview())
    assert "a token is" in said
    assert "hunter2" not in said


@pytest.mark.parametrize("address", ["tcp://app:hunter2", "tcp://app:hunter2@127.0.0.1:1", *MISPLACED])
def test_a_schedulers_address_is_not_quoted(address, caplog):
    caplog.set_level(logging.DEBUG)
    database = retroscope.open("store")
    said = refusal(retroscope.QueryError, lambda: database.query("SELECT x FROM app", scheduler=address, timeout=1))
    assert "HOST:PORT" in said
    assert "hunter2" not in said + caplog.text


@pytest.mark.parametrize("url", MISPLACED)
@pytest.mark.parametrize("query", ["{}", 'SELECT x FROM "{}"', "SELECT x FROM app AT NODES '{}'"])
def test_a_url_in_a_query_is_not_quoted(query, url):
    with pytest.raises(retroscope.QueryError) as caught:
        retroscope.open("store").query(query.format(url))
    assert "hunter2" not in f"{caught.value} {caught.value!r} {caught.value.message}"


@pytest.mark.parametrize("url", [*MISPLACED, *map(Path, MISPLACED), "password=hunter2 url=s3://bucket"])
def test_the_client_refuses_it(url, monkeypatch):
    monkeypatch.setenv("RETROLOG_URL", str(url))
    assert "hunter2" not in refusal(ValueError, retrolog.connect)
    for settings in ({"ca_file": url}, {"tls": url}, {str(url): "on"}):
        said = refusal(ValueError, lambda given=settings: retrolog.connect("kafka://127.0.0.1:1/t", kafka=given))
        assert "hunter2" not in said


def test_the_client_does_not_take_it_for_the_nodes_name():
    assert "hunter2" not in refusal(ValueError, lambda: retrolog.connect("n1", MISPLACED[0]))


def test_a_traceback_hides_it():
    error = RuntimeError("a bug")
    error.__cause__ = ValueError(MISPLACED[1])
    assert "ValueError: postgresql://***@127.0.0.1:1/shop" in explain(error)


def test_the_log_of_a_server_or_an_ingest_hides_it():
    source = """
import logging, sys
from retroscope.cli.ingest import log_to_stderr
log_to_stderr()
logging.getLogger("library").error("cannot use %s", sys.argv[1], exc_info=ValueError(sys.argv[1]))
"""
    done = subprocess.run([sys.executable, "-c", source, MISPLACED[0]], capture_output=True, text=True)
    assert done.stderr.count("postgresql://***@127.0.0.1:1/shop") == 2
