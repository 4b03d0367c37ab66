import hashlib
import http.server
import itertools
import threading

import numpy as np
import pytest
import torch
from dataset_helpers import KREAR_FILES, zipped
from helpers import all_facts, dataset_of, labelled, toy
from hypothesis import given
from hypothesis import strategies as st
from pykeen.datasets import get_dataset

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.datasets import fb24k
from pykeen_crosse_eav.datasets.factories import EAVDataset, VerbatimTriplesFactory
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.graph.splitting import hold_out


def test_fb24k_is_whole(benchmark_data):
    assert hashlib.sha256((benchmark_data / "FB24k.zip").read_bytes()).hexdigest() == fb24k.SHA256
    dataset = eav.FB24k(benchmark_data / "FB24k.zip")
    schema = eav.Schema.from_factory(dataset.training)
    assert [len(part) for part in schema.split(dataset.testing.mapped_triples)] == [10_766, 10_301]
    assert (schema.num_attributes, schema.num_pairs, len(schema.link_entities)) == (314, 4_429, 23_634)
    assert dataset.training.num_triples + dataset.validation.num_triples == 205_643 + 196_850
    assert not labelled(dataset.training) & labelled(dataset.validation)
    assert_statistics(dataset)


def assert_statistics(dataset):
    sizes = {name: part.num_triples for name, part in dataset.factory_dict.items()}
    counts = {"entities": dataset.num_entities, "relations": dataset.num_relations, "triples": sum(sizes.values())}
    assert dataset.__docdata__["statistics"] == sizes | counts


ARCHIVE = zipped(KREAR_FILES)


@pytest.fixture
def replies(monkeypatch, tmp_path):
    """What a server of our own answers to each next request for FB24k: a status, a body and its stated length."""
    waiting = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = waiting.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fb24k, "URL", f"http://127.0.0.1:{server.server_port}/data.zip")
        monkeypatch.setattr(fb24k, "SHA256", hashlib.sha256(ARCHIVE).hexdigest())
        monkeypatch.setattr(fb24k, "PYKEEN_DATASETS", tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield waiting
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((404, b"", 0), "could not be downloaded.*404"),
        ((200, ARCHIVE[:-9], len(ARCHIVE)), "could not be downloaded.*IncompleteRead"),
        ((200, ARCHIVE[:-9], len(ARCHIVE) - 9), "corrupt"),
    ],
    ids=["refused", "broken off", "other content"],
)
def test_a_failed_download_is_named_and_leaves_no_file(replies, tmp_path, reply, message):
    replies.append(reply)
    with pytest.raises(InputError, match=message):
        eav.FB24k()
    assert list((tmp_path / "fb24k").iterdir()) == []


def test_a_download_is_kept_until_it_is_damaged(replies, tmp_path):
    replies += [(200, ARCHIVE, len(ARCHIVE))] * 2
    first = eav.FB24k()
    assert all_facts(eav.FB24k()) == all_facts(first) >= {("a", "r", "b"), ("c", "has", "z")}
    assert eav.Schema.from_factory(first.training).num_pairs == 3
    assert len(replies) == 1
    (tmp_path / "fb24k" / "data.zip").write_bytes(ARCHIVE[:-9])
    assert all_facts(eav.FB24k()) == all_facts(first)
    assert replies == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no file or folder"),
        (b"not a zip", "corrupt"),
        (zipped({"other.txt": ""}), "not KR-EAR's data"),
        (zipped(KREAR_FILES | {"test-rel.txt": "a\tc\tr\na\tq\tr\n"}), r"test-rel.txt, line 2: 'q'"),
    ],
    ids=["absent", "no zip", "other files", "unlisted label"],
)
def test_a_bad_local_copy_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "data.zip").write_bytes(content)
    with pytest.raises(InputError, match=message):
        eav.FB24k(tmp_path / "data.zip")


def test_an_edited_file_is_read_anew(tmp_path):
    for extra in ("", "c\ta\tr\n"):
        (tmp_path / "data.zip").write_bytes(zipped(KREAR_FILES | {"test-rel.txt": "a\tc\tr\n" + extra}))
        dataset = get_dataset(dataset="FB24k", dataset_kwargs={"path": str(tmp_path / "data.zip")})
        assert dataset.testing.num_triples == 2 + bool(extra)


def test_people_is_seeded_and_follows_its_rules():
    assert_statistics(eav.People())
    facts = all_facts(eav.People(300, noise=0))
    assert facts == all_facts(eav.People(300, noise=0)) != all_facts(eav.People(300, noise=0, seed=1))
    official = {city: language for city, relation, language in facts if relation == "official_language"}
    homes = [(person, city) for person, relation, city in facts if relation == "lives_in"]
    assert len(homes) == 300
    assert all((person, "language", official[city]) in facts for person, city in homes)


def test_attributes_survive_splitting_restricting_and_saving(people, tmp_path):
    names = eav.Schema.from_factory(people.training).names
    assert eav.Schema.from_factory(people.training.split(0.9, random_state=0)[0]).names == names
    restricted = people.training.new_with_restriction(relations=["hobby", "lives_in"])
    assert "hobby" in eav.Schema.from_factory(restricted.condense()).names
    people.to_directory_binary(tmp_path)
    assert eav.Schema.from_factory(EAVDataset.from_directory_binary(tmp_path).training).names == names


def test_labels_survive_saving(tmp_path):
    training = dataset_of(["007 NA 7", "nan NA 东京"]).training
    training.to_path_binary(tmp_path)
    assert labelled(VerbatimTriplesFactory.from_path_binary(tmp_path)) == labelled(training)


def test_a_label_is_an_entity_and_a_value_with_one_id():
    training = toy().training
    schema, lyon = eav.Schema.from_factory(training), training.entity_to_id["lyon"]
    assert lyon in schema.link_entities
    assert lyon in schema.domain(schema.names.index("born"))


def test_auto_finds_the_attributes(people):
    assert {"hobby", "language", "profession"} <= set(eav.Schema.from_factory(people.training, "auto").names)
    assert not {"married_to", "works_for"} & set(eav.Schema.from_factory(people.training, "auto").names)


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 2), st.integers(0, 9)), min_size=1), st.integers(0, 9))
def test_a_split_is_a_partition_that_leaves_every_label_in_training(facts, count):
    triples = np.array(sorted(facts))
    parts = hold_out(triples, [count, count], 0)
    assert sorted(map(tuple, np.concatenate(parts).tolist())) == sorted(facts)
    assert set(parts[0][:, ::2].flat) == set(triples[:, ::2].flat)
    assert set(parts[0][:, 1]) == set(triples[:, 1])
    assert all(len(part) <= count for part in parts[1:])


def test_a_sparse_graph_gets_the_best_feasible_split():
    chain = np.array([(a, 0, b) for a, b in itertools.pairwise(torch.randperm(200).tolist())])
    assert [len(part) for part in hold_out(chain, [80, 80], 0)] == [100, 49, 50]
