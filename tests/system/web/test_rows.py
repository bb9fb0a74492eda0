"""The Rows panel: its count, its downloads, its text, and a fleet's rows."""

import csv
import json

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from retroscope.blockstore.store import Store
from tests.support.incident import T0, TWO_LEADERS
from tests.support.serving import Serving
from tests.support.stored import commit_writes
from tests.support.texts import AS_WRITTEN, SPELLED_OUT

TOKEN = "test-only-token"
LONG = "Traceback:\n" + "".join(f"  in step {step} of the request\n" for step in range(8)) + "the end"
REPLICA = "shop-production-eu-west-1-replica-{}.svc.cluster.local"
TEXTS = [LONG, *AS_WRITTEN, *(text for text, _ in SPELLED_OUT)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    writes = [(T0 + at, "n1", "many", "x", None, at) for at in range(1027)]
    writes += [(T0 + at, "n1", "texts", "x", None, text) for at, text in enumerate(TEXTS)]
    writes += [(T0 + at, "n1", "mixed", "x", None, at if at < 900 else "oops") for at in range(901)]
    writes += [(T0, REPLICA.format(at), "few", "x", None, at) for at in (10, 2, 1)]
    writes += [(T0, f"n{at}", "fleet", "x", None, 1000 + at) for at in range(1, 251)]
    writes += [(T0, f"n{at}", "fleet", "role", None, "leader" if at == 77 else "follower") for at in range(1, 251)]
    writes += [(T0 + at, "n137", "fleet", "x", None, 1100 + at / 1000) for at in range(1, 60)]
    writes += [(T0, f"n{at}", "asked", "why", None, at) for at in range(15)]
    folder = tmp_path_factory.mktemp("rows")
    commit_writes(Store.open(folder, create=True), writes)
    return folder


@pytest.fixture(scope="module")
def served(servers_allowed, store):
    with Serving(store) as serving:
        yield serving


def save(console, format_):
    console["#download summary"].click()
    with console.page.expect_download() as saved:
        console["#download"].get_by_text(format_).click()
    return saved.value


def test_the_header_counts_the_rows_and_every_format_has_them_all(console, store):
    with Serving(store, "--max-rows", 600, token=TOKEN) as server:
        console.page.goto(f"{server.url}/?q=SELECT x FROM many")
        console["#token"].fill(TOKEN)
        console["#token"].press("Enter")
        expect(console["#row-count"]).to_have_text("First 500 of 1,027 rows")
        expect(console["#results tbody tr"]).to_have_count(500)

        files = [save(console, format_) for format_ in ("CSV", "JSON Lines", "Parquet")]
        assert [file.suggested_filename for file in files] == ["rows.csv", "rows.jsonl", "rows.parquet"]
        as_csv, as_lines = (file.path().read_text().splitlines() for file in files[:2])
        assert [int(row["x[n1]"]) for row in csv.DictReader(as_csv)] == list(range(1027))
        assert [json.loads(line)["x"]["n1"] for line in as_lines] == list(range(1027))
        assert pq.read_table(files[2].path())["x"].to_pylist() == [[("n1", at)] for at in range(1027)]
        console.says("#download-note", "rows.parquet has 1,027 rows.")

        console.run("SELECT x FROM many WHEN MAX(x) % 2 = 0 EPISODES")
        expect(console["#row-count"]).to_have_text("First 500 of 514 rows")
        console.run("SELECT x FROM many LIMIT 3")
        expect(console["#row-count"]).to_have_text("3 rows")


def test_an_incomplete_answer_says_so_in_its_files_name(console, server):
    console.open(server, TWO_LEADERS)
    expect(console["#row-count"]).to_have_text("1 row")
    assert save(console, "CSV").suggested_filename == "rows-INCOMPLETE.csv"
    console.says("#download-note", "the answer is incomplete")


def test_a_query_that_fails_past_the_rows_shown_saves_no_file(console, served):
    console.open(served, "SELECT x FROM many")
    expect(console["#row-count"]).to_have_text("First 500 of 1,027 rows")
    failing = json.dumps({"query": 'SELECT x["n1"] + 1 AS y FROM mixed', "format": "csv"})
    console.page.route("**/download", lambda route: route.continue_(post_data=failing), times=1)
    console["#download summary"].click()
    console["#download"].get_by_text("CSV").click()
    console.says("#download-note", "No file was saved")


def test_text_reads_as_written_and_long_text_unfolds(console, served):
    console.open(served, "SELECT x FROM texts")
    cells = console["#results tbody td:last-child"]
    expect(cells).to_have_count(len(TEXTS))
    folded, *shown = cells.all_inner_texts()
    assert shown[: len(AS_WRITTEN)] == AS_WRITTEN
    for text, (_, code) in zip(shown[len(AS_WRITTEN) :], SPELLED_OUT, strict=True):
        assert code in text and text.replace("\u200c", "", 1).isprintable()

    assert "the end" not in folded
    cells.first.get_by_text("more").click()
    assert cells.first.locator("p").inner_text() == LONG
    expect(console["#results .chosen"]).to_have_count(0)
    console.page.keyboard.press("Enter")
    expect(cells.first).not_to_contain_text("the end")


def test_a_few_nodes_are_in_natural_order_under_the_part_that_differs(console, served):
    console.open(served, "SELECT x FROM few")
    expect(console["#results tr.nodes th"]).to_have_text(["…replica-1…", "…replica-2…", "…replica-10…"])
    expect(console["#results tbody td:not(:first-child)"]).to_have_text(["1", "2", "10"])


def test_a_fleets_row_leads_with_its_cause_and_unfolds_to_every_node(console, served):
    # The cause is neither the lowest value nor the highest.
    console.open(served, "SELECT x, role FROM fleet WHEN EXISTS v IN x : (v != FLOOR(v))")
    expect(console["#row-count"]).to_have_text("59 rows")
    x, role = console["#results tbody tr:first-child td.fleet"].all()
    expect(x.locator(".held")).to_have_text(["n137 1100.001", "n1 1001", "n250 1250"])
    expect(x.locator(".cause")).to_have_text("n137 1100.001")
    expect(role.locator(".held")).to_have_text(["n137 follower", "n77 leader", "248 nodes follower"])

    x.get_by_text("247 more").click()
    names = x.locator(".held > :first-child").all_text_contents()
    assert names == ["n137", *(f"n{at}" for at in range(1, 251) if at != 137)]

    console["#results tbody tr"].last.scroll_into_view_if_needed()
    expect(console["#results tbody tr"].first).not_to_be_in_viewport()
    expect(console["#results thead"]).to_be_in_viewport()


def test_a_fleets_rows_are_not_drawn_anew_when_other_nodes_become_causes(console, served):
    query = 'SELECT x FROM fleet WHEN EXISTS v IN x : (v != FLOOR(v) OR (v = 1001 AND x["n137"] = 1100.001))'
    console.open(served, query)
    expect(console["#row-count"]).to_have_text("59 rows")
    last = console["#results tbody tr"].last.element_handle()
    causes = console["#lanes .cause .node"]
    for row, nodes in (1, ["n137", "n1"]), (0, ["n1", "n137"]):
        console["#results tbody td:first-child"].nth(row).click()
        expect(causes).to_have_text(nodes)
    assert last.evaluate("(line) => line.isConnected")


def test_every_node_that_satisfies_the_condition_comes_first(console, served):
    console.open(served, "SELECT x, role FROM fleet WHEN EXISTS v IN x : (v % 100 = 9) LIMIT 1")
    x, role = (console["#results tbody td.fleet"].nth(at) for at in range(2))
    expect(x.locator(".held")).to_have_text(["n9 1009", "n109 1109", "n209 1209", "n1 1001", "n250 1250"])
    expect(x.locator(".deciding")).to_have_count(3)
    assert (role.locator(".cause").count(), role.locator(".deciding").count()) == (3, 0)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT why FROM asked WHEN MAX(why) > 1",
        "SELECT x FROM fleet LIMIT 1",
        "SELECT x FROM fleet WHEN MAX(x) > 1 EPISODES",
        "SELECT x FROM fleet WHEN POSSIBLY(MAX(x) > 1, 1ms) LIMIT 1",
    ],
)
def test_every_kind_of_row_is_shown_for_a_fleet(console, served, query):
    console.open(served, query)
    expect(console["#row-count"]).to_have_text("1 row")
    expect(console["#results tbody .fleet .held"].first).to_be_visible()
