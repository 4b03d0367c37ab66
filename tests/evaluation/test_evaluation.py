import json

import numpy as np
import pytest
import torch
from helpers import dataset_of, python, scramble, toy
from hypothesis import given
from hypothesis import strategies as st
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import DistMult

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError, NaNScoreError
from pykeen_crosse_eav.evaluation.ranks import rank
from pykeen_crosse_eav.kernels.known import Known


def evaluate(model, dataset, evaluator=None, triples=None, **kwargs):
    known = [part.mapped_triples for part in dataset.factory_dict.values()]
    triples = dataset.testing.mapped_triples if triples is None else triples
    return (evaluator or eav.EAVEvaluator()).evaluate(
        model, triples, additional_filter_triples=known, use_tqdm=False, **kwargs
    )


@pytest.mark.parametrize("inverses", [False, True])
@pytest.mark.parametrize("model_class", [eav.KGEEAV, eav.FastCrossE, DistMult])
def test_link_ranks_equal_the_stock_evaluators(model_class, inverses):
    dataset = eav.People(120, create_inverse_triples=inverses)
    model = scramble(model_class(triples_factory=dataset.training, embedding_dim=8, random_seed=0))
    links = eav.Schema.from_factory(dataset.training).split(dataset.testing.mapped_triples)[0]
    ours = evaluate(model, dataset, triples=links)
    stock = evaluate(model, dataset, RankBasedEvaluator(), links, batch_size=64)
    for side in ("head", "tail", "both"):
        for metric in ("mr", "mrr", "hits@10"):
            expected = stock.get_metric(f"{side}.realistic.{metric}")
            assert ours.get_metric(f"link.{side}.{metric}") == pytest.approx(expected, rel=1e-5)


@given(st.lists(st.tuples(st.sampled_from([-np.inf, 0.0, 1.0, 2.0]), st.booleans()), min_size=1, max_size=9), st.data())
def test_ranks_against_counting(row, data):
    answer = data.draw(st.integers(0, len(row) - 1))
    true = sorted({answer} | {place for place, (_, is_true) in enumerate(row) if is_true})
    scores = [score for score, _ in row]
    ranks = rank(
        torch.tensor([scores]),
        torch.tensor([answer]),
        Known(torch.tensor(true), torch.tensor([0]), torch.tensor([len(true)])),
    )
    for found, left_out in ((ranks.raw, [answer]), (ranks.filtered, true)):
        rivals = [score for place, score in enumerate(scores) if place not in left_out and score > -np.inf]
        assert float(found) == 1 + sum((score > scores[answer]) + (score == scores[answer]) / 2 for score in rivals)


@pytest.mark.parametrize("batch_size", [1, 7, None])
def test_equal_candidates_get_the_mean_rank(people, batch_size):
    model = eav.FastCrossE(triples_factory=people.training, embedding_dim=37, random_seed=0)
    model.entity_representations[0].weight.data[:] = torch.randn(37)
    results = evaluate(model, people, triples=people.testing.mapped_triples[:20], batch_size=batch_size)
    assert results.get_metric("link.raw.mr") == (people.num_entities + 1) / 2


def test_one_nan_is_an_error():
    dataset = toy()
    model = eav.KREAR(triples_factory=dataset.training, random_seed=0)
    model.entity_representations[0].weight.data[3, 0] = torch.nan
    with pytest.raises(NaNScoreError):
        evaluate(model, dataset)


def test_values_of_every_split_are_filtered():
    dataset = dataset_of(["a has x", "b has y", "b has z", "b has w", "a r b"], ["a has y"], ["a has z"], ["has"])
    model, ids = (
        DistMult(triples_factory=dataset.training, embedding_dim=1, random_seed=0),
        dataset.training.entity_to_id,
    )
    model.relation_representations[0]._embeddings.weight.data[:] = 1
    for label, value in {"a": 1, "b": 9, "x": 4, "y": 3, "z": 2, "w": 1}.items():
        model.entity_representations[0]._embeddings.weight.data[ids[label]] = value
    arguments = json.loads(json.dumps(eav.Schema.from_factory(dataset.training).as_arguments()))
    results = evaluate(model, dataset, eav.EAVEvaluator(**arguments))
    assert (results.get_metric("attribute.raw.mr"), results.get_metric("attribute.multi.mr")) == (3, 1)
    assert results.by_attribute().loc["has", "hits@1"] == 1


def test_an_answer_that_is_no_candidate_is_a_miss_past_the_last():
    dataset = dataset_of(["a has x", "b has y", "a r b", "c r b"], testing=["c has unseen"], attributes=["has"])
    results = evaluate(eav.KREAR(triples_factory=dataset.training, random_seed=0), dataset)
    assert (results.get_metric("attribute.single.mr"), results.get_metric("attribute.hits@10")) == (3, 0)


@pytest.mark.parametrize("inverses", [False, True])
def test_relations_are_ranked_among_links_alone(inverses):
    dataset = toy(inverses)
    model = scramble(eav.KREAR(triples_factory=dataset.training, random_seed=0))
    ids, relations = dataset.training.entity_to_id, dataset.training.relation_to_id
    knows, lives = model.predict_hrt(torch.tensor([[ids["ada"], relations[r], ids["cy"]] for r in ("knows", "lives")]))
    assert evaluate(model, dataset).get_metric("relation.mr") == 1 + (lives > knows)


def test_a_wrong_metric_is_named():
    results = evaluate(eav.KREAR(triples_factory=toy().training, random_seed=0), toy())
    assert results.get_metric("both.realistic.hits_at_10") == results.get_metric("overall.hits@10")
    with pytest.raises(InputError, match=r"Unknown metric 'atribute\.mrr'"):
        results.get_metric("atribute.mrr")
    with pytest.raises(InputError, match="not measured"):
        results.get_metric("link.hits@7")


def test_memory_is_bounded_with_many_entities():
    pytest.importorskip("resource")
    growth = python("""
import resource, sys, torch, pykeen_crosse_eav as eav
from pykeen.models import TransE
from pykeen.triples import CoreTriplesFactory
triples = torch.randint(50_000, (120, 3)) % torch.tensor([50_000, 2, 50_000])
model = TransE(triples_factory=CoreTriplesFactory(triples, 50_000, 2), embedding_dim=64, random_seed=0)
eav.EAVEvaluator().evaluate(model, triples[:1], use_tqdm=False)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
eav.EAVEvaluator().evaluate(model, triples, use_tqdm=False)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // (2**20 if sys.platform == "darwin" else 2**10))
""")
    assert int(growth) < 256  # In one batch they would take 3 GB.
