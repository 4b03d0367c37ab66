"""The final score: its sum, its fitting, and what must not reach it."""

import itertools
import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUIET, all_facts, dataset_of, labelled
from pykeen.datasets.base import EagerDataset
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import Model
from pykeen.pipeline import pipeline
from pykeen.predict import predict_target, predict_triples
from pykeen.trackers import PythonResultTracker
from pykeen.triples import TriplesFactory
from pykeen.utils import flatten_dictionary

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.evaluation.results import metrics_by_name
from pykeen_crosse_eav.graph.queries import HEAD, RELATION, TAIL, batches_of
from pykeen_crosse_eav.kernels.additive import Columns, additive_loss
from pykeen_crosse_eav.ranking import learning
from pykeen_crosse_eav.ranking.calibrating import _Gaps
from pykeen_crosse_eav.ranking.combiner import Combiner
from pykeen_crosse_eav.ranking.measuring import measure
from pykeen_crosse_eav.ranking.model import RankedModel
from pykeen_crosse_eav.report import calibration_errors, reliability

SMALL = eav.People(220)


@pytest.fixture(scope="module")
def small():
    return eav.fit(SMALL, epochs=6, **QUIET)


def links_of(dataset, part="testing"):
    return eav.Schema.from_factory(dataset.training).split(getattr(dataset, part).mapped_triples)[0]


def test_the_evidence_beats_the_embedding_alone(predictor, people):
    alone = eav.fit(people, epochs=20, evidence=False, **QUIET)
    assert isinstance(alone.model, eav.KGEEAV)
    assert isinstance(predictor.model, Model)
    for metric, gain in (("link.mrr", 0.1), ("attribute.mrr", 0.01), ("relation.mrr", 0.0)):
        assert predictor.result.get_metric(metric) > alone.result.get_metric(metric) + gain


@torch.no_grad()
def test_the_score_is_a_sum_with_a_term_for_each_feature(predictor, people):
    ranker = predictor.model.ranker
    (queries,) = batches_of(predictor.graph, links_of(people)[:5], TAIL)
    combiner, measured = ranker.combiners["link"], measure(ranker.sources.values(), queries)
    slopes, heights = (
        w[0].double() for w in combiner.weights(measured.context.expand(2, -1, -1), queries.labels.expand(2, -1))
    )
    expected = sum(measured.everywhere[name].double() * slopes[:, i, None] for i, name in enumerate(combiner.linear))
    assert (measured.shortlist >= 0).sum(dim=1).max() < len(queries.candidates)
    for (row, slot), (i, name) in itertools.product((measured.shortlist >= 0).nonzero(), enumerate(combiner.listed)):
        term = np.interp(measured.listed[name][row, slot], combiner.knots[i], heights[row, i])
        expected[row, measured.shortlist[row, slot]] += term
    expected -= expected.masked_fill(queries.known, -torch.inf).logsumexp(dim=1, keepdim=True)
    torch.testing.assert_close(ranker.score(queries).double(), expected, atol=2e-3, rtol=0)


@pytest.mark.usefixtures("two_threads")
def test_the_loss_and_its_gradients_follow_their_formula():
    starts, size = torch.tensor([0, 2, 9, 40]), 40
    positions = torch.randint(7 * 16, (size, 5), dtype=torch.uint8)
    columns = Columns(starts, torch.randn(size), torch.randn(size, 3), torch.rand(size) < 0.7, positions)
    given = [torch.randn(4, 3, requires_grad=True), torch.randn(4, 5, 8, requires_grad=True)]
    queries, upstream, plain = torch.tensor([2, 0, 1, 2]), torch.randn(4), []
    for query, slopes, heights in zip(queries, *(weights.double() for weights in given), strict=True):
        own = slice(starts[query], starts[query + 1])
        shares = (1 - (positions[own].double().unsqueeze(2) / 16 - torch.arange(8)).abs()).relu()
        terms = (shares * heights).sum(dim=(1, 2)) * columns.is_listed[own]
        plain.append(-(columns.offsets[own] + columns.linear[own].double() @ slopes + terms).log_softmax(dim=0)[0])
    losses = (additive_loss(*given, columns, queries), torch.stack(plain).float())
    outcomes = [[loss, *torch.autograd.grad(loss, given, upstream)] for loss in losses]
    torch.testing.assert_close(*outcomes, atol=1e-5, rtol=1e-4)


def test_the_stock_evaluator_and_pykeen_predict_give_our_ranks(predictor, people):
    model, links = predictor.model, links_of(people)
    known = [part.mapped_triples for part in people.factory_dict.values()]
    stock = RankBasedEvaluator().evaluate(model, links, additional_filter_triples=known, batch_size=37, use_tqdm=False)
    for side, metric in itertools.product(("head", "tail"), ("mr", "mrr")):
        ours = predictor.result.get_metric(f"link.{side}.{metric}")
        assert stock.get_metric(f"{side}.realistic.{metric}") == pytest.approx(ours, rel=1e-4)
    for relation in ("works_for", "language"):
        head = min(fact[0] for fact in labelled(people.testing) if fact[1] == relation)
        ours = predictor.predict(head, relation, k=8, include_known=True)
        theirs = predict_target(model, head=head, relation=relation, triples_factory=predictor.training).df.head(8)
        assert theirs["tail_label"].tolist() == ours["tail"].tolist()
        assert theirs["score"].tolist() == pytest.approx(ours["score"].tolist(), abs=1e-4)
    assert predict_triples(model, triples=people.testing.mapped_triples[:20], batch_size=7).scores.isfinite().all()


@pytest.mark.parametrize("target", ["head", "relation", "tail"])
def test_a_score_depends_on_neither_batch_nor_candidates(small, target):
    model, triples = small.model, SMALL.testing.mapped_triples[::12]
    together = model.predict(triples, target)
    singly = torch.cat([model.predict(row, target) for row in triples.split(1)])
    torch.testing.assert_close(together, singly, atol=1e-4, rtol=0)
    some = torch.tensor([8, 0, 3])
    torch.testing.assert_close(model.predict(triples, target, ids=some), together[:, some], atol=1e-4, rtol=0)
    own = triples[:, ["head", "relation", "tail"].index(target), None] * (2 if target == "relation" else 1)
    torch.testing.assert_close(model.predict(triples, target, ids=own), together.gather(1, own), atol=1e-4, rtol=0)


def test_every_candidate_has_a_score_and_nothing_else_has(small):
    model, schema, triples = small.model, small.graph.schema, SMALL.testing.mapped_triples[::5]
    attributes, tails = schema.attribute_of[triples[:, RELATION]], model.predict(triples, "tail")
    for attribute, scores in zip(attributes.tolist(), tails, strict=True):
        candidates = schema.link_entities if attribute < 0 else schema.domain(attribute)
        assert scores.isfinite().nonzero()[:, 0].tolist() == candidates.tolist()
    heads = model.predict(triples, "head")
    assert heads.isfinite().eq(schema.is_linkable).all()
    of_facts = heads.gather(1, triples[:, :1])[attributes >= 0]
    torch.testing.assert_close(of_facts, model.predict_hrt(triples)[attributes >= 0], atol=1e-4, rtol=0)
    inverse = triples.flip(1) * torch.tensor([1, 2, 1]) + torch.tensor([0, 1, 0])
    torch.testing.assert_close(model.score_t(inverse[:, :2]), heads)


def test_no_member_scores_a_fact_that_it_was_fitted_on(predictor, people):
    facts = links_of(people, "validation")
    fitted_on = learning._facts_of_members(facts, asks_heads=True)
    assert 0.5 < fitted_on[2:].float().mean() < 0.8
    for column in (HEAD, RELATION, TAIL):
        for queries in batches_of(predictor.graph, facts, column):
            answers = facts[:, TAIL if column == HEAD else HEAD] == queries.anchors.unsqueeze(1)
            assert not (fitted_on[learning.members_blind_to(queries)] & answers).any()


def test_calibration_and_validation_figures_are_cross_fitted(monkeypatch):
    members, score = [], Combiner.score
    monkeypatch.setattr(Combiner, "score", lambda *given: members.append(given[-1]) or score(*given))
    fitted = eav.fit(SMALL, epochs=1, use_testing_data=False, **QUIET)
    assert fitted.measured_on == "validation"
    assert torch.cat(members).min() > learning.BLIND


def test_a_random_graph_is_predicted_at_chance_and_modestly():
    triples = np.unique(np.random.default_rng(0).integers((300, 3, 300), size=(3000, 3)), axis=0)
    dataset = eav.read_dataset(pd.DataFrame(triples).astype(str).add(["e", "r", "e"]), attributes=[], quiet=True)
    for on_test in (True, False):
        fitted = eav.fit(dataset, epochs=10, use_testing_data=on_test, **QUIET)
        assert fitted.result.get_metric("link.mrr") < 0.04  # Chance gives 0.021.
        assert fitted.result.get_metric("link.mr") > 135
    heads, relations, _ = dataset.testing.triples.T
    assert fitted.predict(heads, relations, k=1)["probability"].quantile(0.95) < 0.03


def test_probabilities_mean_what_they_say():
    """Columns copy a hidden group with known reliabilities, so the best possible probabilities are known."""
    random = np.random.default_rng(0)
    group = random.integers(4, size=3000)
    noisy = {name: np.where(random.random(3000) < p, group, random.integers(4, size=3000)) for name, p in
             {"a": 0.9, "b": 0.9, "c": 0.5, "d": 0.0}.items()}  # fmt: skip
    table = pd.DataFrame(noisy).astype(str).radd("v").assign(id=[f"row{i}" for i in range(3000)])
    dataset = eav.read_dataset(table=table, quiet=True)
    fitted = eav.fit(dataset, epochs=5, **QUIET)
    bins = reliability(fitted, dataset.testing.mapped_triples, fitted.held_out)
    assert calibration_errors(bins)["attribute"] < 0.045
    heads = [head for head, relation, _ in dataset.testing.triples.tolist() if relation == "d"]
    assert fitted.predict(heads, "d", k=1)["probability"].mean() < 0.33
    assert fitted.complete(0)["probability"].max() < 0.99


def test_a_tiny_graph_loses_nothing():
    gains = []
    for seed in range(3):
        dataset = eav.People(15, seed=seed)
        first, second = (eav.fit(dataset, evidence=on, **QUIET).result.get_metric("mrr") for on in (True, False))
        gains.append(first - second)
    assert np.mean(gains) > 0


def test_without_a_validation_part_fit_holds_facts_out_and_from_result_says_so():
    dataset = EagerDataset(SMALL.training, SMALL.testing)
    fitted = eav.fit(dataset, epochs=2, **QUIET)
    held_out = labelled(fitted.dataset.validation)
    assert held_out
    assert held_out == labelled(SMALL.training) - labelled(fitted.training)
    assert dataset.validation is None
    assert labelled(fitted.refit().training) == all_facts(dataset)
    assert labelled(eav.fit(dataset, preset="crosse", epochs=1, **QUIET).training) == labelled(SMALL.training)
    result = pipeline(dataset=dataset, model="DistMult", epochs=1, random_seed=0, **QUIET)
    with pytest.warns(UserWarning, match="embedding alone"):
        assert eav.Predictor.from_result(result, dataset).model is result.model


@pytest.mark.parametrize(("model", "inverses"), [("TransE", False), ("ComplEx", True)])
def test_a_stock_model_gains_from_the_evidence(model, inverses):
    dataset = eav.People(120, create_inverse_triples=inverses)
    options = {"evaluator": "EAV", "evaluator_kwargs": eav.Schema.from_factory(dataset.training).as_arguments()}
    result = pipeline(
        dataset=dataset, model=model, model_kwargs={"embedding_dim": 8}, random_seed=0, **options, **QUIET
    )
    fitted = eav.Predictor.from_result(result, dataset)
    assert fitted.result.model is fitted.model
    for metric in ("link.mrr", "attribute.mrr"):
        assert fitted.result.get_metric(metric) > result.get_metric(metric) + 0.15
    assert eav.Predictor.from_result(result, dataset, evidence=False).model is result.model


def test_refit_keeps_the_weights_and_rebuilds_the_sources(small, tmp_path):
    small.save(tmp_path)
    for refitted in (small.refit(), eav.load(tmp_path).refit()):
        ranker = refitted.model.ranker
        torch.testing.assert_close(ranker.combiners.state_dict(), small.model.ranker.combiners.state_dict())
        assert {len(source.graph.triples) for source in ranker.sources.values()} == {len(all_facts(SMALL))}
        assert refitted.calibration == small.calibration
    assert eav.Report(small.refit()).headlines.equals(eav.Report(small).headlines)


def test_sources_can_be_chosen_and_retired_settings_still_choose_them():
    def sources(**choice):
        model = eav.fit(eav.People(12), epochs=1, **choice, **QUIET).model
        return set(model.ranker.sources) if isinstance(model, RankedModel) else None

    assert sources(evidence=["rules"]) == {"embedding", "rules"}
    assert sources(preset="krear-transe") is None
    assert sources(preset="krear-transe", model_kwargs={"path_weight": 1.0}) == {"embedding", "paths", "loops"}
    assert sources(model_kwargs={"path_weight": 0, "learned_correlations": False}) is None
    assert sources() - sources(model_kwargs={"learned_correlations": False}) == {"value_network", "relation_network"}
    with pytest.raises(InputError, match=r"Unknown source of evidence 'rule'.*'rules'"):
        sources(evidence=["rule"])
    with pytest.raises(InputError, match=r"path_weight is gone.*eav\.fit"):
        eav.KGEEAV(triples_factory=SMALL.training, path_weight=1.0)


def test_a_tracker_gets_the_final_figures():
    tracker = PythonResultTracker()
    fitted = eav.fit(eav.People(30), epochs=2, result_tracker=tracker, **QUIET)
    assert flatten_dictionary(tracker.metrics[2])["testing.link.all.filtered.mrr"] == fitted.result.get_metric(
        "link.mrr"
    )


def test_a_hub_and_its_neighbours_are_answered():
    facts = [f"p{i} likes hub" for i in range(6000)] + [f"p{i} knows p{i + 1}" for i in range(0, 6000, 2)]
    dataset = dataset_of(facts[100:], facts[:50], facts[50:100])
    fitted = eav.fit(dataset, epochs=1, model_kwargs={"embedding_dim": 4}, **QUIET)
    assert fitted.predict("p60", "likes", k=1)["tail"][0] == "hub"
    (queries,) = batches_of(fitted.graph, dataset.testing.mapped_triples[:1], HEAD)
    assert measure(fitted.model.ranker.sources.values(), queries).shortlist.shape[1] < 300


def test_a_predictor_is_pickled_after_use(small):
    fact = SMALL.testing.triples[0]
    expected = (small.predict(*fact[:2]), str(small.explain(*fact)))
    copy = pickle.loads(pickle.dumps(small))
    assert copy.predict(*fact[:2]).equals(expected[0])
    assert str(copy.explain(*fact)) == expected[1]


def test_the_callers_generators_are_left_alone(small):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    eav.fit(eav.People(12), epochs=1, **QUIET).refit()
    small.predict("Zoe", "language", facts=[("Zoe", "mother_tongue", "Greek")])
    assert states() == before


def test_evaluate_gives_the_figure_of_the_metrics(small, tmp_path):
    small.save(tmp_path)
    for fitted in (small, eav.load(tmp_path)):
        assert metrics_by_name(fitted.evaluate(SMALL.testing.triples)) == pytest.approx(small.metrics)


def test_parts_that_are_numbered_apart_are_aligned_by_label_or_refused():
    parts = [
        TriplesFactory.from_labeled_triples(part.triples) for part in (SMALL.training, SMALL.testing, SMALL.validation)
    ]
    fitted = eav.fit(EagerDataset(*parts), epochs=1, evidence=False, **QUIET)
    assert labelled(fitted.refit().training) == all_facts(SMALL)
    parts[1] = TriplesFactory.from_labeled_triples(np.array([["Nobody", "hobby", "chess"]]))
    with pytest.raises(InputError, match="no id for the entity 'Nobody'"):
        eav.fit(EagerDataset(*parts), **QUIET)


def test_one_stray_fact_changes_no_other_answer(predictor, people):
    known = sorted(fact for fact in labelled(people.training) if fact[1] == "profession")
    stray = (known[0][0], "profession", next(fact[2] for fact in known if fact[2] != known[0][2]))
    extended = predictor.with_facts([stray])
    assert extended.is_single_valued("profession")
    heads = sorted({fact[0] for fact in labelled(people.testing) if fact[1] == "profession"})
    first, second = (own.predict(heads, "profession", k=1)["probability"] for own in (predictor, extended))
    assert (first - second).abs().mean() < 0.005
    assert eav.Predictor(extended.model, extended.training).is_single_valued("profession")


def test_the_baseline_breaks_ties_and_a_useless_model_says_so():
    facts = [f"p{i} colour c{i % 4}" for i in range(240)]
    dataset = dataset_of(facts[40:], facts[:40], attributes=["colour"])
    dataset.testing = dataset.testing.clone_and_exchange_triples(dataset.testing.mapped_triples[:0])
    report = eav.Report(eav.fit(dataset, epochs=1, evidence=["priors"], optimizer_kwargs={"lr": 0.0}, **QUIET))
    assert report.attributes.loc[0, "most frequent value"] == pytest.approx(0.25)
    assert "On the validation facts" in report.to_html()
    report.attributes["accuracy"] = 0.25
    assert "no better than guessing" in report.remarks[-1]


def test_a_few_gaps_stand_for_very_many():
    gaps = 3 * torch.randn(2, 1_000_000)
    thinned = _Gaps.of(gaps)
    assert thinned.gaps.shape[1] < 140_000
    for sharpness in (0.1, 1.0, 4.0):
        expected = (gaps.double() * sharpness).logsumexp(dim=1).float()
        torch.testing.assert_close(thinned.log_masses(sharpness), expected, atol=0.01, rtol=0)
