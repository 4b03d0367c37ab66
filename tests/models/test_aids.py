"""What a model adds to a bare call of ``pipeline``."""

import pytest
import torch
from helpers import QUIET, scramble, toy
from pykeen.pipeline import pipeline

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.graph.queries import TAIL
from pykeen_crosse_eav.models import holders
from pykeen_crosse_eav.models.links import LinkBatch
from pykeen_crosse_eav.models.softmax import LinkSoftmax
from pykeen_crosse_eav.models.spectral import spectral_vectors

SMALL = eav.People(200)


def bare(model="KGEEAV", dataset=SMALL, **arguments):
    return pipeline(model=model, dataset=dataset, evaluator="EAV", random_seed=0, **arguments, **QUIET)


@pytest.mark.parametrize("model", ["KGEEAV", "FastCrossE"])
@pytest.mark.parametrize("loop", ["sLCWA", "EAV"])
def test_the_aids_lift_a_bare_call(model, loop):
    aided, plain = (bare(model, training_loop=loop, model_kwargs={"aids": aids}) for aids in (None, False))
    assert aided.get_metric("link.mrr") > plain.get_metric("link.mrr") + 0.05


def test_they_are_on_with_the_unnamed_loss_alone_and_logged_once(caplog):
    assert bare(dataset=toy()).model.aids is not None
    assert [sum(words in line for line in caplog.messages) for words in ("its aids", "training_loop='EAV'")] == [1, 1]
    for choice in ({"loss": "softplus"}, {"loss_kwargs": {"margin": 2.0}}):
        assert bare(dataset=toy(), epochs=1, **choice).model.aids is None
    for choice in ({}, {"preset": "krear-transe"}, {"preset": "crosse"}):
        assert eav.fit(toy(), epochs=1, evidence=False, **choice).model.aids is None


@pytest.mark.parametrize(("rate", "step"), [(1e-4, 0.002), (1e-3, 0.02), (1e-2, 0.02), (0.1, 0.1)])
def test_a_first_step_is_lengthened_up_to_a_bound(rate, step):
    model = eav.KGEEAV(triples_factory=SMALL.training, aids=True, step_scale=20)
    weights = model.entity_representations[0].weight
    before = weights.detach().clone()
    optimizer = torch.optim.Adam(model.parameters(), rate)
    (model.score_hrt(SMALL.training.mapped_triples[:5]).sum() + model.collect_regularization_term()).backward()
    optimizer.step()
    model.post_parameter_update()
    assert (weights - before).abs().max().item() == pytest.approx(step, rel=0.01)


def test_a_pool_gives_one_gradient_for_all_its_batches():
    model = eav.KGEEAV(triples_factory=SMALL.training, aids=True, pool_size=30)
    links = model.graph.links[torch.randperm(len(model.graph.links))[:40]]
    gradients = []
    for batch in links.split(10):
        model.zero_grad()
        (0 * model.score_hrt(batch).sum() + model.collect_regularization_term()).backward()
        gradients.append(model.relation_representations[0].weight.grad)
    assert [gradient is not None for gradient in gradients] == [True, False, False, True]
    assert gradients[3].any(dim=1).nonzero()[:, 0].tolist() == links[10:, 1].unique().tolist()


@pytest.mark.parametrize("loop", ["sLCWA", "EAV"])
def test_an_aided_run_resumes_to_the_same_weights_and_is_saved(loop, tmp_path):
    def run(epochs, **training):
        sizes = {"embedding_dim": 8, "pool_size": 600}
        return bare(epochs=epochs, training_loop=loop, model_kwargs=sizes, training_kwargs=training)

    checkpoint = {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path}
    run(1, **checkpoint)
    resumed = run(2, **checkpoint)
    torch.testing.assert_close(resumed.model.state_dict(), run(2).model.state_dict(), rtol=0, atol=0)
    eav.Predictor(resumed.model, resumed.training).save(tmp_path / "model")
    facts = SMALL.testing.mapped_triples
    assert torch.equal(eav.load(tmp_path / "model").model.predict_hrt(facts), resumed.model.predict_hrt(facts))


def test_linked_entities_start_nearer_than_others():
    graph = eav.KGEEAV(triples_factory=SMALL.training).graph
    vectors = spectral_vectors(graph, 16)
    heads, _, tails = graph.links.T
    linked, shuffled = ((vectors[heads] * vectors[ends]).sum(1).mean() for ends in (tails, tails.roll(200)))
    assert linked > shuffled + 0.3


def test_a_sampled_gradient_has_the_mean_of_the_whole_one():
    model = scramble(eav.KGEEAV(triples_factory=SMALL.training, embedding_dim=4)).train()
    outcomes = []
    for learned, repeats in ((None, 1), (8, 100)):
        softmax = LinkSoftmax(model.graph, [TAIL], 10**6, num_learned=learned)
        model.zero_grad()
        loss = softmax.loss(
            LinkBatch(model.link_space(), model.graph.links[:50].repeat(repeats, 1)), {TAIL: 1 / repeats}
        )
        loss.backward()
        outcomes.append((loss.item(), model.entity_representations[0].weight.grad))
    assert outcomes[1][0] == pytest.approx(outcomes[0][0], rel=1e-4)
    assert (outcomes[1][1] - outcomes[0][1]).norm() < 0.05 * outcomes[0][1].norm()


@pytest.mark.parametrize("kept", [0, 5, 1000])
def test_kept_holders_follow_the_weights(kept, monkeypatch):
    model = eav.KGEEAV(triples_factory=SMALL.training, embedding_dim=4)
    monkeypatch.setattr(holders, "_MAX_SCORES", kept * model.num_entities)
    queries = SMALL.testing.mapped_triples[:, 1:]
    for _ in range(2):
        for weights in model.parameters():
            weights.data.normal_()
        expected = model.predict_h(queries, heads=torch.arange(model.num_entities))
        for mode in (torch.inference_mode, torch.no_grad):
            with mode():
                torch.testing.assert_close(torch.cat([model.predict_h(part) for part in queries.split(7)]), expected)
