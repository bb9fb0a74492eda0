"""Which ingests share a consumer group: all those of one store, and no others."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from retroscope.blockstore.files import Files
from retroscope.blockstore.store import Store
from tests.support.cluster import Script, ingesting, ledger, numbers, produce, wait_until_drained
from tests.support.servers import wait_for


def group_of(url, store):
    with ingesting(url, store) as ingest:
        return ingest.group


def test_stores_at_one_path_as_on_two_hosts_have_groups_of_their_own(kafka, store):
    url, first = kafka.create_topic(), store.with_name("first")
    groups = [group_of(url, store)]
    store.rename(first)
    groups.append(group_of(url, store))
    store.rename(store.with_name("second"))
    shutil.copytree(first, store)
    groups.append(group_of(url, store))
    assert len(set(groups)) == 3
    assert group_of(url, store) == groups[-1]


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_a_store_keeps_its_identity_and_a_copy_has_another(request, tmp_path, kind):
    places = [request.getfixturevalue("s3").url() if kind == "s3" else str(tmp_path / name) for name in "ab"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Store.open(places[0], create=True).identity(), range(4)))
    identity = Store.open(places[0]).identity()
    original, copy = map(Files, places)
    for name in ["format.json", *(f"identity/{name}" for name in original.names("identity"))]:
        copy.publish(name, original.read(name))
    assert Store.open(places[0]).identity() == identity != Store.open(places[1]).identity()


def test_ingests_that_both_gave_a_new_store_an_identity_come_to_share_its_partitions(kafka, store):
    url = kafka.create_topic(2)
    scripts = [Script("n0"), Script("n1")]
    with ingesting(url, store) as first:
        # As from an ingest that found no identity a moment sooner, and whose own took longer to publish.
        Files(str(store)).publish(f"identity/{1:019d}-{0:012x}.json", b"{}")
        for number, script in enumerate(scripts):
            produce(url, [script.frame(2)], number)
        with ingesting(url, store) as second:
            wait_for(lambda: first.counters.partitions == second.counters.partitions == 1, "them to share")
            assert first.group == second.group
            for number, script in enumerate(scripts):
                produce(url, [script.frame(goodbye=True)], number)
            wait_until_drained(store)
    assert (numbers(store), ledger(store).gaps) == ({"n0": [0, 1, 2], "n1": [0, 1, 2]}, ())


def test_a_store_without_an_identity_goes_on_from_its_own_offsets(kafka, store):
    url, script = kafka.create_topic(), Script("n1")
    produce(url, [script.frame(2)])
    group_of(url, store)
    shutil.rmtree(store / "identity")  # which leaves what earlier versions wrote
    produce(url, [script.frame(goodbye=True)])
    group_of(url, store)
    assert (numbers(store), ledger(store).gaps) == ({"n1": [0, 1, 2]}, ())
    assert sum(block.rows for block in Store.open(store).snapshot().blocks) == 3
