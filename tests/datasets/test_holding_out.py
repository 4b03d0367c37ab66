"""What is held out looks like the real gaps."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pykeen.triples import CoreTriplesFactory
from reading_helpers import cycled, parts, people_table, read

from pykeen_crosse_eav.datasets.holding_out import parts_like_gaps
from pykeen_crosse_eav.graph.splitting import hold_out

PAIRS = sorted({(min(a, b), max(a, b)) for a, b in np.random.default_rng(0).integers(60, size=(300, 2)) if a != b})


def both_ways(there, back, lacking=0):
    return [(f"p{a}", there, f"p{b}") for a, b in PAIRS] + [(f"p{b}", back, f"p{a}") for a, b in PAIRS[lacking:]]


def leaks(dataset):
    """Count the held-out facts whose ends are linked the other way in training."""
    training, *held = parts(dataset)
    assert all(held)
    linked = {(tail, head) for head, _, tail in training}
    return sum((head, tail) in linked for head, _, tail in set.union(*held))


@pytest.mark.parametrize(("back", "lacking"), [("friend", 0), ("friend_of", 0), ("friend", 10)])
def test_a_fact_is_held_out_with_its_reverse(back, lacking):
    assert leaks(read(pd.DataFrame(both_ways("friend", back, lacking)))) == 0


def test_a_reverse_that_is_often_missing_stays_in_training():
    assert leaks(read(pd.DataFrame(both_ways("follows", "follows", len(PAIRS) // 2)))) > 0


def test_validation_is_like_a_ready_made_test_part():
    facts = both_ways("friend", "friend")
    training, validation, _ = parts(read(pd.DataFrame(facts[10:]), testing=pd.DataFrame(facts[:10])))
    assert any((tail, relation, head) in training for head, relation, tail in validation)


def cells_by_part(dataset, relations):
    return [{head for head, relation, _ in part if relation in relations} for part in parts(dataset)]


def assert_held_whole(dataset, *relations):
    found = cells_by_part(dataset, relations)
    assert all(found)
    assert sum(map(len, found)) == len(set.union(*found))


def test_cells_are_held_out_whole():
    assert_held_whole(read(table=people_table(x=cycled("a; b; c", "b; d", "a"))), "x")


def test_cells_that_are_missing_together_are_hidden_together():
    noise = cycled("a", "b", "c", "", "d")
    dataset = read(table=people_table(x=noise, copy=noise, other=cycled("a", "", "b")))
    assert_held_whole(dataset, "x", "copy")
    assert cells_by_part(dataset, ["x"])[2] & cells_by_part(dataset, ["other"])[0]


def test_a_column_of_mutual_friends_can_still_be_split():
    friends = pd.DataFrame(both_ways("friend", "friend")).groupby(0)[2].agg("; ".join)
    table = people_table()
    dataset = read(table=table.assign(friend=table["name"].map(friends)), references=["friend"])
    assert leaks(dataset) == 0
    assert all(cells_by_part(dataset, ["friend"]))


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.integers(0, 9), st.integers(0, 3))
def test_id_triples_are_parted_with_their_inverses(edges, count, seed):
    triples = np.array(sorted({(a, 0, b) for a, b in edges} | {(b, 1, a) for a, b in edges}))
    training = CoreTriplesFactory(torch.from_numpy(triples), 10, 2)
    found = [set(map(tuple, part.tolist())) for part in parts_like_gaps(training, None, [count, count], seed)]
    assert sorted(fact for part in found for fact in part) == sorted(map(tuple, triples.tolist()))
    assert all((t, 1 - r, h) in part for part in found for h, r, t in part if h != t)
    assert {label for fact in found[0] for label in fact[::2]} == set(triples[:, ::2].flat)


def test_the_plain_split_of_the_built_in_datasets_stays():
    triples = np.array([(a, 0, b) for a in range(5) for b in range(5)])
    assert hold_out(triples, [3], 0)[1].tolist() == [[0, 0, 1], [1, 0, 4], [3, 0, 0]]
