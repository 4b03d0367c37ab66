import copy

import pytest
import torch
from helpers import QUIET, dataset_of, scramble, toy
from pykeen.nn.init import PretrainedInitializer
from pykeen.pipeline import pipeline, pipeline_from_config
from pykeen.trackers import PythonResultTracker
from pykeen.training import NonFiniteLossError
from pykeen.training.callbacks import TrainingCallback

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.kernels.gradients import gradients_in_place
from pykeen_crosse_eav.kernels.ragged import gather_rows
from pykeen_crosse_eav.models.links import LinkBatch
from pykeen_crosse_eav.models.negatives import SharedSampler
from pykeen_crosse_eav.training.batches import EAVBatch, EAVBatches
from pykeen_crosse_eav.training.objectives import LogisticObjective, SoftmaxObjective
from pykeen_crosse_eav.training.optimizer import RowAdagrad
from pykeen_crosse_eav.training.presets import merged
from pykeen_crosse_eav.training.settings import Settings

SMALL = eav.People(60)
BASE = {
    "dataset": SMALL, "model": "KGEEAV", "training_loop": "EAV", "evaluator": "EAV", "random_seed": 0, **QUIET,
    "model_kwargs": {"embedding_dim": 8}, "optimizer": "LazyAdam", "optimizer_kwargs": {"lr": 0.03},
    "training_kwargs": {"num_epochs": 4, "batch_size": 64},
}  # fmt: skip


def run(**changes):
    return pipeline(**merged(BASE, changes))


def assert_same_weights(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("link", ["TransE", "TransR", "CrossE"])
@pytest.mark.parametrize("inverses", [False, True])
def test_the_softmax_over_all_candidates_follows_its_formula(link, inverses):
    training = toy(inverses).training
    settings = {"embedding_dim": 5, "link_interaction": link, "scoring_fct_norm": 2, "constraint_weight": 0}
    model = scramble(eav.KGEEAV(triples_factory=training, random_seed=0, **settings))
    graph, rows = model.graph, model.graph.link_rows(model.graph.links)
    loss = SoftmaxObjective(model, Settings(num_negatives="all", targets=["head", "tail"], bfloat16=False))(
        EAVBatch(rows, graph.facts)
    )
    plain, expected = copy.deepcopy(model).double(), 0
    facts = graph.triples[len(graph.links) :] * torch.tensor([1, 1 + inverses, 1])
    known = set(map(tuple, torch.cat([rows, facts]).tolist()))
    for fact in known:
        attribute = int(model.schema.attribute_of[fact[1] // (1 + inverses)])
        for column in (0, 2) if attribute < 0 else (2,):
            pool = model.schema.link_entities if attribute < 0 else model.schema.domain(attribute)
            rivals = [rival for i in pool.tolist() if (rival := (*fact[:column], i, *fact[column + 1 :])) not in known]
            expected = expected - plain.score_hrt(torch.tensor([fact, *rivals]))[:, 0].log_softmax(0)[0]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    with gradients_in_place(model.parameters()):
        loss.backward()
    expected.backward()
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.double(), theirs.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("link", ["TransE", "TransR", "CrossE"])
def test_the_logistic_loss_follows_its_formula_and_spares_known_facts(link, monkeypatch):
    training, seen = toy().training, {}
    model = scramble(
        eav.KREAR(triples_factory=training, embedding_dim=5, link_interaction=link, constraint_weight=0, random_seed=0)
    )
    score_variants = LinkBatch.score_variants
    monkeypatch.setattr(
        LinkBatch, "score_variants", lambda self, drawn: seen.update(drawn) or score_variants(self, drawn)
    )
    links = model.graph.links
    loss = LogisticObjective(model, Settings(num_negatives=30, weigh_by_answers=True))(
        EAVBatch(links, model.graph.facts[:0])
    )
    assert {column: ids.shape[1] for column, ids in seen.items()} == {0: 10, 1: 10, 2: 10}
    wrong = torch.cat(
        [links.index_copy(1, torch.tensor([c]), ids[:, i : i + 1]) for c, ids in seen.items() for i in range(10)]
    )
    assert not set(map(tuple, wrong.tolist())) & set(map(tuple, training.mapped_triples.tolist()))
    answers = (links[:, None, :2] == links[None, :, :2]).all(2).sum(1, keepdim=True)
    expected = (
        -(answers * model.score_hrt(links).sigmoid().log()).sum() - (-model.score_hrt(wrong)).sigmoid().log().sum()
    )
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


def test_wrong_values_come_from_the_domain_and_are_not_held():
    graph = eav.KREAR(triples_factory=SMALL.training, random_seed=0).graph
    pairs, possible = graph.value_index.draw_wrong(graph.facts, 20)
    assert (graph.schema.domains.rows()[pairs[possible]] == graph.facts[possible, 1:2]).all()
    assert not graph.holdings.toarray()[graph.facts[possible, :1], pairs[possible]].any()


def test_the_shared_sample_is_corrected_by_its_true_chances():
    sampler, counts = SharedSampler(torch.tensor([50.0, 9, 5, 3, 2, 1, 1, 1]), 3), torch.zeros(8)
    for _ in range(3000):
        sampler.shuffle()
        drawn, corrections = sampler.draw()
        assert len(set(drawn.tolist())) == 3
        counts[drawn] += corrections.exp()
    torch.testing.assert_close(counts / 3000, torch.ones(8), atol=0.2, rtol=0)


@pytest.mark.parametrize(("num_links", "num_facts"), [(1000, 700), (1000, 3), (0, 50), (7, 0), (10, 999)])
def test_an_epoch_deals_every_row_once(num_links, num_facts):
    batches = list(EAVBatches(torch.arange(num_links)[:, None], torch.arange(num_facts)[:, None], 64, 1.0))
    assert all(batch.size for batch in batches)
    for kind, count in enumerate((num_links, num_facts)):
        assert torch.cat([batch[kind] for batch in batches]).flatten().sort().values.tolist() == list(range(count))


@pytest.mark.parametrize("objective", ["softmax", "logistic"])
def test_a_seed_fixes_the_result(objective):
    changes = {"training_kwargs": {"objective": objective}, "model_kwargs": {"attribute_correlations": True}}
    first = run(**changes)
    assert_same_weights(first, run(**changes))
    assert run(**changes, random_seed=1).losses != first.losses


def test_callbacks_trackers_and_schedulers():
    events, tracker = [], PythonResultTracker()

    class Recorder(TrainingCallback):
        def post_epoch(self, epoch, epoch_loss, **kwargs):
            events.append((epoch, self.optimizer.param_groups[0]["lr"]))

    result = run(
        training_kwargs={"callbacks": Recorder(), "gradient_clipping_max_norm": 1.0, "sub_batch_size": 16},
        lr_scheduler="ExponentialLR", lr_scheduler_kwargs={"gamma": 0.5}, result_tracker=tracker,
    )  # fmt: skip
    assert [epoch for epoch, _ in events] == [1, 2, 3, 4]
    assert events[3][1] == pytest.approx(events[0][1] / 8)
    assert [tracker.metrics[epoch]["loss"] for epoch in range(1, 5)] == result.losses


def test_the_best_weights_are_kept_though_the_stopper_never_fires():
    stopper = {"frequency": 1, "patience": 99, "metric": "link.mr", "relative_delta": 0.0}  # Takes the worst for best.
    result = run(stopper="early", stopper_kwargs=stopper, use_testing_data=False)
    assert result.stopper.best_epoch < 4
    assert result.get_metric("link.mr") == max(result.stopper.results)


def test_two_epochs_and_two_more_equal_four(tmp_path):
    schedule = {"lr_scheduler": "ExponentialLR", "lr_scheduler_kwargs": {"gamma": 0.5}}
    checkpoint = {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path, "checkpoint_frequency": 0}
    run(**schedule, training_kwargs=checkpoint | {"num_epochs": 2})
    assert_same_weights(run(**schedule, training_kwargs=checkpoint), run(**schedule))


@pytest.mark.parametrize("step", [9, 17, 22])
@pytest.mark.parametrize("on_failure", [False, True])
def test_an_interrupted_fit_resumes_to_the_same_result(tmp_path, step, on_failure):
    class Interrupt(TrainingCallback):
        steps = 0

        def post_batch(self, epoch, batch, **kwargs):
            self.steps += 1
            if self.steps == step:
                raise MemoryError if on_failure else KeyboardInterrupt

    def fit(**training):
        options = {"model_kwargs": {"embedding_dim": 8}, "training_kwargs": training}
        return eav.fit(SMALL, epochs=6, evidence=False, **options, **QUIET).result

    checkpoint = {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path, "checkpoint_frequency": 0}
    with pytest.raises((KeyboardInterrupt, MemoryError)):
        fit(**checkpoint, callbacks=Interrupt(), checkpoint_on_failure=on_failure)
    resumed, unbroken = fit(**checkpoint), fit()
    assert_same_weights(resumed, unbroken)
    assert (resumed.losses, resumed.stopper.results) == (unbroken.losses, unbroken.stopper.results)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"optimizer_kwargs": {"lr": 0.5}}, "optimizer.lr was 0.03 and is 0.5"),
        ({"model_kwargs": {"scale": 2.0}}, "model.scale was 1.0 and is 2.0"),
        ({"training_kwargs": {"batch_size": 32}}, "batch_size was 64 and is 32"),
        ({"dataset": eav.People(60, seed=1)}, "training facts"),
        ({"training_kwargs": {"gradient_clipping_max_norm": 1.0}}, "gradient_clipping_max_norm was None and is 1.0"),
        ({"stopper": "early"}, "stopper.patience was None and is 2"),
        ({"lr_scheduler": "ExponentialLR", "lr_scheduler_kwargs": {"gamma": 0.5}}, "lr_scheduler"),
    ],
)
def test_a_changed_run_is_named_and_not_resumed(tmp_path, changes, named):
    checkpoint = {"training_kwargs": {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path}}
    run(**checkpoint)
    with pytest.raises(InputError, match=named):
        run(**merged(checkpoint, changes))


def test_an_argument_spelt_out_as_none_is_no_change(tmp_path):
    checkpoint = {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path}
    first = run(training_kwargs=checkpoint)
    assert_same_weights(run(training_kwargs=checkpoint | {"gradient_clipping_max_norm": None}), first)


def test_another_seed_is_named_and_not_resumed(tmp_path):
    options = {"training_kwargs": {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path}, **QUIET}
    eav.fit(SMALL, epochs=1, **options)
    with pytest.raises(InputError, match="seed was 0 and is 1"):
        eav.fit(SMALL, epochs=1, seed=1, **options)


@pytest.mark.parametrize("link", ["TransE", "CrossE"])
def test_links_that_share_their_query_have_the_loss_of_each_alone(link):
    training = toy(inverses=True).training
    model = scramble(eav.KGEEAV(triples_factory=training, embedding_dim=5, link_interaction=link, random_seed=0))
    rows = model.graph.link_rows(model.graph.links)
    (batch,) = EAVBatches(rows, rows[:0], 99, 1.0, by_query=True)
    assert sorted(batch.links.tolist()) == sorted(rows.tolist())
    assert len(batch.links[:, :2].unique_consecutive(dim=0)) == len(rows[:, :2].unique(dim=0)) < len(rows)
    outcomes = []
    for negatives in ("all", 99):
        objective = SoftmaxObjective(model, Settings(num_negatives=negatives, bfloat16=False))
        assert objective.shares_queries == (negatives == "all")
        torch.manual_seed(0)  # CrossE samples its relations.
        outcomes.append([loss := objective(batch), *torch.autograd.grad(loss, model.link_space().entities.weight)])
    torch.testing.assert_close(*outcomes)


def test_a_regularizer_and_an_initializer_of_pykeens(tmp_path):
    shrunk, plain = run(regularizer="lp", regularizer_kwargs={"weight": 50.0}), run()
    assert (
        shrunk.model.entity_representations[0].weight.norm() < 0.8 * plain.model.entity_representations[0].weight.norm()
    )
    eav.Predictor.from_result(shrunk).save(tmp_path)
    assert torch.equal(eav.load(tmp_path).model.entity_representations[0](), shrunk.model.entity_representations[0]())
    start = PretrainedInitializer(torch.randn(SMALL.num_entities, 8))
    frozen = run(model_kwargs={"entity_initializer": start}, optimizer_kwargs={"lr": 0.0})
    assert torch.equal(frozen.model.entity_representations[0].weight, start.tensor)
    with pytest.raises(InputError, match=r"argument of KGEEAV 'embeding_dim'\. Nearest: 'embedding_dim'"):
        run(model_kwargs={"embeding_dim": 8})


def test_divergence_stops_with_advice():
    with pytest.raises(NonFiniteLossError, match="Lower the learning rate"):
        run(optimizer="SGD", optimizer_kwargs={"lr": 1e30})


def test_transr_starts_from_a_trained_transe():
    training = {"objective": "logistic", "num_epochs": 2}
    warm = run(model_kwargs={"link_interaction": "TransR"}, training_kwargs=training | {"warm_start_epochs": 2})
    assert (warm.model.relation_representations[1]() == torch.eye(8)).all()
    assert warm.losses[1] < warm.losses[0]
    later = run(model_kwargs={"link_interaction": "TransR"}, training_kwargs=training | {"warm_start_epochs": 1})
    assert later.losses[0] == warm.losses[0]
    assert (later.model.relation_representations[1]() != torch.eye(8)).any()


def test_lazy_adam_equals_adamw_where_every_row_is_read():
    weights = [torch.ones(5, 3, requires_grad=True) for _ in range(2)]
    optimizers = [
        kind([w], lr=0.1, weight_decay=0.2) for kind, w in zip((eav.LazyAdam, torch.optim.AdamW), weights, strict=True)
    ]
    for target in torch.randn(4, 5, 3):
        for table, optimizer in zip(weights, optimizers, strict=True):
            optimizer.zero_grad()
            (table - target).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(*weights)


def test_a_step_leaves_unread_rows_alone():
    dataset = dataset_of([f"a{i} r b{i}" for i in range(500)])
    model, moved = eav.KREAR(triples_factory=dataset.training, embedding_dim=4, random_seed=0), []

    class Watch(TrainingCallback):
        def pre_batch(self, **kwargs):
            table = model.entity_representations[0].weight.detach().clone()
            moved.append(int((table != getattr(self, "table", table)).any(1).sum()))
            self.table = table

    loop = eav.EAVTrainingLoop(model, dataset.training, optimizer="LazyAdam", num_negatives=8)
    loop.train(dataset.training, 1, 10, callbacks=Watch(), use_tqdm=False)
    assert 20 <= max(moved) <= 20 + 2 * 8


@pytest.mark.parametrize("name", eav.PRESETS)
def test_presets_run_as_configurations_and_through_fit(name):
    config = eav.preset(name)
    config["pipeline"] = merged(config["pipeline"], {"dataset": "People", "dataset_kwargs": {"num_people": 60}})
    direct = pipeline_from_config(config, epochs=3, random_seed=0, **QUIET)
    fitted = eav.fit(SMALL, preset=name, epochs=3, **QUIET).result
    assert fitted.losses[:2] == pytest.approx(direct.losses[:2])
    assert fitted.model.use_inverse_triples == (name == "crosse")
    assert 0 < fitted.get_metric("attribute.mrr") <= 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training_kwargs": {"objective": "hinge"}}, "objective must be"),
        ({"training_loop_kwargs": {"num_negatives": 0}}, "num_negatives must be"),
        ({"training_kwargs": {"batch_size": 0}}, "batch_size must be"),
        ({"training_kwargs": {"warm_start_epochs": 1}}, "without TransR"),
        ({"model": "TransE"}, "not TransE"),
        ({"loss": "nssa"}, "would ignore NSSALoss"),
        ({"stopper": "early", "stopper_kwargs": {"metric": "link.hit@1"}}, "Unknown metric"),
    ],
)
def test_impossible_settings_are_refused_before_training(changes, message, monkeypatch):
    monkeypatch.delattr(eav.EAVTrainingLoop, "_process_batch")
    with pytest.raises(InputError, match=message):
        run(**changes)


def test_attributes_help_links_until_they_are_shuffled():
    """Each person works for the firm of their trade, and a test link's person has no link in training."""
    trades = [f"p{i} trade t{i % 8}" for i in range(240)]
    jobs = [f"p{i} works_for f{i % 8}" for i in range(240)]
    shuffled = [f"p{i} trade t{j % 8}" for i, j in enumerate(torch.randperm(240).tolist())]
    plain = {"model_kwargs": {"embedding_dim": 16}, "evidence": False, **QUIET}
    real, noise = (
        eav.fit(dataset_of(facts + jobs[:200], testing=jobs[200:], attributes=["trade"]), epochs=40, **plain).result
        for facts in (trades, shuffled)
    )
    assert real.get_metric("link.tail.mrr") > noise.get_metric("link.tail.mrr") + 0.2


@pytest.mark.parametrize(
    ("facts", "attributes"),
    [
        ([f"a{i} r a{(i * 3 + 1) % 12}" for i in range(12)], []),
        ([f"a{i} has v{i % 3}" for i in range(12)], ["has"]),
        ([f"a{i} has only" for i in range(6)] + [f"a{i} r a{i + 1}" for i in range(6)], ["has"]),
        ([f"a{i} r a{i}" for i in range(6)] + [f"a{i} s a{i + 1}" for i in range(6)], []),
        (["a r b", "a r b", "a r b", "b has x", "b has x", "c r a", "c has y"], ["has"]),
    ],
    ids=["no attributes", "no links", "one value", "loops", "repeats"],
)
@pytest.mark.parametrize("model", ["KGEEAV", "FastCrossE"])
def test_odd_graphs(facts, attributes, model):
    head, relation, tail = facts[0].split()
    dataset = dataset_of(facts, [f"isolated {relation} {tail}"], [f"{head} {relation} unseen"], attributes)
    predictor = eav.fit(dataset, model=model, epochs=2, model_kwargs={"embedding_dim": 4}, **QUIET)
    answers = predictor.predict("isolated", relation)
    assert len(answers)
    assert answers["probability"].between(0, 1).all()
    assert predictor.complete(0)["probability"].between(0, 1).all()
    assert predictor.explain(head, relation, tail).known


def test_training_starts_from_a_copy_of_pretrained_vectors(people):
    given = torch.randn(people.num_entities, 8)
    kept = given.clone()
    options = {"embedding_dim": 8, "entity_initializer": PretrainedInitializer(given)}
    trained = eav.fit(people, epochs=1, evidence=False, model_kwargs=options, optimizer_kwargs={"lr": 1e-6}, **QUIET)
    assert torch.equal(given, kept)
    torch.testing.assert_close(trained.model.entity_representations[0]().detach(), kept, atol=1e-3, rtol=0)


def test_measuring_the_validation_loss_changes_no_weight(people):
    watch = {"callbacks": "evaluation-loss"}
    watch["callbacks_kwargs"] = {"triples_factory": people.validation, "maximum_batch_size": 1024}
    runs = [
        eav.fit(people, epochs=3, evidence=False, stopper=None, training_kwargs=own, **QUIET) for own in ({}, watch)
    ]
    torch.testing.assert_close(*(run.model.state_dict() for run in runs), atol=0, rtol=0)


def test_row_adagrad_follows_its_formula_on_the_rows_that_were_read():
    weights = torch.randn(6, 3).requires_grad_()
    expected, sums = weights.detach().double(), torch.zeros(6, dtype=torch.float64)
    optimizer = RowAdagrad([weights], lr=0.2)
    with gradients_in_place([weights]):
        for rows in (torch.tensor([0, 2]), torch.tensor([2, 5])):
            gradient = torch.randn(2, 3)
            (gather_rows(weights, rows) * gradient).sum().backward()
            optimizer.step()
            sums[rows] += gradient.square().mean(dim=1)
            expected[rows] -= 0.2 * gradient / sums[rows, None].sqrt()
    torch.testing.assert_close(weights.detach(), expected.float())
    assert not weights.grad.any()
