"""Text, long lists and exact numbers: how they are read, held out, saved and given to rows that are filled."""

import numpy as np
import pandas as pd
import pytest
import torch
from dataset_helpers import notes, read

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.declaration import Declaration
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io.words import words_in
from pykeen_crosse_eav.ranking.assembly import graph_of


def held_out_relations(dataset):
    held = torch.cat([dataset.validation.mapped_triples, dataset.testing.mapped_triples])
    return {dataset.training.relation_id_to_label[relation] for relation in held[:, 1].tolist()}


@pytest.fixture(scope="module")
def fitted():
    return eav.fit(read(notes(400)), epochs=10)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The ＤＯＧ's_day", {"the", "dog", "s", "day"}),
        ("Walking 1234567", {"walking", "-ing", "1234567"}),
        ("TV中国好", {"tv", "中", "国", "好", "中国", "国好"}),
        ("हिंदी भाषा", {"हिंदी", "भाषा"}),
    ],
)
def test_words_in_any_script(text, words):
    assert words_in(text) == words


def test_text_and_long_lists_are_words_and_no_relations():
    table = notes(300)
    table["cast"] = ["; ".join(f"Al B{(2 * row + step) % 600}" for step in range(4)) for row in range(300)]
    dataset = read(table)
    assert set(dataset.relation_to_id) == {"topic", "shop", "weight", "price"}
    assert "Drew words from: cast, note." in str(dataset.account)
    assert {("note", "足球"), ("cast", "al b7")} <= set(Declaration.of_factory(dataset.training).traits.vocabulary)
    assert "cast" in read(table, targets=["cast"]).relation_to_id
    assert not Declaration.of_factory(read(table, attributes=["topic"]).training).traits.vocabulary


def test_every_row_is_an_entity_and_one_with_text_need_keep_no_fact():
    table = notes(200)[["id", "note", "topic"]]
    table.loc[:19, "topic"] = None
    dataset = read(table)
    assert set(table["id"]) <= set(dataset.entity_to_id)
    assert dataset.validation.num_triples == dataset.testing.num_triples == 18


def test_targets_alone_are_held_out_and_ignored_columns_are_gone():
    table = notes(200).drop(columns="id")
    dataset = read(table, targets="Topic", ignore=["EMAIL", "note", "shop"])
    assert held_out_relations(dataset) == {"topic"}
    assert set(dataset.relation_to_id) == {"topic", "weight", "price"}
    assert not any("@" in label for label in dataset.entity_to_id)


@pytest.mark.parametrize(
    "options",
    [
        {"ignore": ["e-mail"]},
        {"targets": ["topics"]},
        {"targets": []},
        {"targets": ["shop"], "ignore": ["shop"]},
        {"targets": ["shop"], "attributes": ["topic"]},
        {"key": "id", "ignore": ["id"]},
    ],
)
def test_names_that_cannot_be_meant_are_refused(options):
    with pytest.raises(InputError):
        read(notes(40), **options)


def test_a_number_is_known_just_where_its_fact_is(fitted):
    table = notes(400)
    rows = [fitted.training.entity_to_id[label] for label in table["id"]]
    relation = fitted.training.relation_to_id["weight"]
    is_held_out = np.isin(rows, fitted.held_out[fitted.held_out[:, 1] == relation, 0])
    assert is_held_out.any()
    np.testing.assert_array_equal(fitted.graph.traits.numbers_of(relation)[rows], table["weight"].mask(is_held_out))
    whole = fitted.training.clone_and_exchange_triples(torch.cat([fitted.training.mapped_triples, fitted.held_out]))
    np.testing.assert_array_equal(graph_of(None, whole).traits.numbers_of(relation)[rows], table["weight"])


def test_a_saved_model_has_the_traits_but_no_text_and_no_rare_word(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    saved = b"".join(file.read_bytes() for file in (tmp_path / "model").iterdir()).lower()
    assert b"soup" in saved
    assert not any(private in saved for private in (b"secret", b"person", b"about the"))
    loaded = eav.load(tmp_path / "model")
    assert (loaded.graph.traits.words != fitted.graph.traits.words).nnz == 0
    assert len(loaded.labels.declaration.traits.numbers) == 800
    query = {"head": list(notes(400)["id"][:20]), "relation": "topic", "include_known": True}
    pd.testing.assert_frame_equal(loaded.predict(**query), fitted.predict(**query))


def test_the_likeliest_number_of_a_range_is_written_and_the_range_is_marked(fitted):
    truth = notes(100, seed=1)
    filled = fitted.fill_table(truth.assign(price=np.nan), min_probability=0, quiet=True)
    # The median of a range, which is 37 wide, would be off by 9.
    assert (filled["price"] - truth["price"]).abs().median() < 5
    assert filled["predicted"].str.contains("under|or more").all()
