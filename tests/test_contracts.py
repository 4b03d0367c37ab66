"""Each of PyKEEN's arguments works as it does for a stock model, or is refused before training with the reason."""

import contextlib
import functools
import logging

import pytest
import torch
from helpers import QUIET, toy
from pykeen.hpo import hpo_pipeline
from pykeen.losses import loss_resolver
from pykeen.models import model_resolver
from pykeen.models.cli import build_cli_from_cls
from pykeen.models.uncertainty import predict_t_uncertain
from pykeen.nn.init import PretrainedInitializer
from pykeen.pipeline import pipeline
from torch.optim.optimizer import register_optimizer_step_post_hook

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.devices import chosen_device
from pykeen_crosse_eav.training.presets import merged

DATA = toy()
USUAL = {"model_kwargs": {"embedding_dim": 4}, "training_kwargs": {"num_epochs": 2, "batch_size": 5}, "random_seed": 0}


def training(**arguments):
    return {"training_kwargs": arguments}


def callback(name, **arguments):
    return training(callbacks=name, callbacks_kwargs=arguments)


SETTINGS = {
    **{f"loss {name}": {"loss": name} for name in sorted(loss_resolver.lookup_dict)},
    "loss_kwargs": {"loss_kwargs": {"margin": 0.001}},
    **{f"regularizer {name}": {"regularizer": name} for name in ("lp", "powersum")},
    "regularizer normlimit": {"regularizer": "normlimit", "regularizer_kwargs": {"max_norm": 0.1}},
    **{
        f"initializer {name}": {"model_kwargs": {"entity_initializer": name}}
        for name in ("normal", "xaviernormalnorm", "uniform", "orthogonal")
    },
    "initializer pretrained": {"model_kwargs": {"entity_initializer": PretrainedInitializer(torch.rand(9, 4))}},
    **{f"optimizer {name}": {"optimizer": name} for name in ("adagrad", "sgd", "rmsprop", "nadam", "rowadagrad")},
    "optimizer_kwargs": {"optimizer_kwargs": {"lr": 0.1}},
    "clear_optimizer": {"clear_optimizer": False},
    "scheduler exponential": {"lr_scheduler": "exponential", "lr_scheduler_kwargs": {"gamma": 0.5}},
    "scheduler cosine": {"lr_scheduler": "cosineannealing", "lr_scheduler_kwargs": {"T_max": 3}},
    **{f"sampler {name}": {"negative_sampler": name} for name in ("bernoulli", "pseudotyped")},
    "sampler filtered": {"negative_sampler_kwargs": {"filtered": True, "num_negs_per_pos": 3}},
    "loss_weighter": {
        "loss": "softplus",
        "training_loop_kwargs": {"loss_weighter": "relation", "loss_weighter_kwargs": {"weights": torch.arange(4.0)}},
    },
    "epochs": {"epochs": 1},
    "batch_size": training(batch_size=3),
    "sub_batch_size": training(sub_batch_size=2) | {"training_loop_kwargs": {"automatic_memory_optimization": False}},
    "drop_last": training(drop_last=True),
    "label_smoothing": training(label_smoothing=0.1) | {"loss": "softplus"},
    "graph sampler": training(sampler="schlichtkrull"),
    "pin_memory": training(pin_memory=False),
    "checkpoint": training(checkpoint_name="run.pt", checkpoint_directory=".", checkpoint_frequency=0),
    "callback clipping": callback("gradientabsclipping", clip_value=1e-9),
    "callback evaluation": callback("evaluation", evaluation_triples=DATA.validation.mapped_triples, use_tqdm=False),
    "callback evaluationloop": callback("evaluationloop", factory=DATA.validation),
    "callback evaluationloss": callback("evaluationloss", triples_factory=DATA.validation),
    "callback checkpoint": callback("checkpoint", schedule_kwargs={"frequency": 1}, root="."),
    "stopper": {"stopper": "early", "stopper_kwargs": {"frequency": 2}},
    **{f"evaluator {name}": {"evaluator": name} for name in ("macrorankbased", "eav")},
    "evaluator classification": {"evaluator": "classification"},
    "evaluation_kwargs": {"evaluation_kwargs": {"batch_size": 2, "slice_size": 3, "targets": ["tail"]}},
    "relation whitelist": {"evaluation_relation_whitelist": ["speaks"]},
    "entity whitelist": {"evaluation_entity_whitelist": ["ada", "cy"]},
    "validation": {"use_testing_data": False, "filter_validation_when_testing": False, "evaluation_fallback": True},
    **{f"tracker {name}": {"result_tracker": name} for name in ("console", "python")},
    "tracker csv": {"result_tracker": "csv", "result_tracker_kwargs": {"path": "log.csv"}},
    "metadata": {"metadata": {"title": "A run"}},
    "random_seed": {"random_seed": 1},
}
#: What the EAV loop refuses: it has losses and negatives of its own.
REFUSED = ("loss", "sampler", "graph sampler", "label_smoothing")
#: What it cannot see: ``hpo_pipeline`` and ``pipeline`` pass these losses unasked, and drop a sampler's arguments.
UNSEEN = ("loss softplus", "loss marginranking", "sampler filtered")


@functools.cache
def weights_after(model, loop, setting=None):
    arguments = merged(USUAL, SETTINGS.get(setting, {}))
    if setting == "evaluator classification" and model != "TransE":  # See the traps.
        arguments = merged(arguments, {"model_kwargs": {"finite_scores": True}})
    result = pipeline(model=model, dataset=DATA, training_loop=loop, **arguments, **QUIET)
    assert all(torch.tensor(result.losses).isfinite())
    return torch.cat([weights.detach().flatten() for weights in result.model.parameters()])


def has_effect(model, loop, setting):
    return not torch.allclose(weights_after(model, loop, setting), weights_after(model, loop), atol=1e-6, rtol=0)


@pytest.mark.parametrize("loop", ["sLCWA", "EAV"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_an_argument_works_or_is_refused(setting, loop, tmp_path):
    with contextlib.chdir(tmp_path):
        expected = has_effect("TransE", "sLCWA", setting)
    (tmp_path / "ours").mkdir()
    steps = []
    with contextlib.chdir(tmp_path / "ours"), register_optimizer_step_post_hook(lambda *_: steps.append(1)):
        if loop == "EAV" and setting in UNSEEN:
            # A named loss only turns the aids off.
            assert has_effect("KGEEAV", loop, setting) == (setting == "loss softplus")
        elif loop == "EAV" and setting.startswith(REFUSED):
            with pytest.raises(ValueError, match=r"EAV loop|negative sampler"):
                weights_after("KGEEAV", loop, setting)
            assert not steps
        else:
            # Under a stock loop, to measure a loss draws on training's random numbers.
            expected &= (loop, setting) != ("EAV", "callback evaluationloss")
            assert has_effect("KGEEAV", loop, setting) == expected


SEARCHES = {
    "bare": {},
    "ranges": {
        "model_kwargs_ranges": {"scale": {"type": float, "low": 1, "high": 2}},
        "optimizer_kwargs_ranges": {"lr": {"type": float, "low": 0.01, "high": 0.1}},
        "training_kwargs_ranges": {"batch_size": {"type": int, "low": 4, "high": 8}},
    },
    "parts": {"regularizer": "lp", "optimizer": "adagrad", "lr_scheduler": "exponential", "stopper": "early"},
    "study": {"storage": "sqlite:///study.db", "sampler": "random", "pruner": "median", "save_model_directory": "."},
    "metric": {"evaluator": "EAV", "metric": "attribute.mr", "direction": "minimize"},
}


@pytest.mark.parametrize("loop", ["sLCWA", "EAV"])
@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_works(search, loop, tmp_path):
    with contextlib.chdir(tmp_path):
        found = hpo_pipeline(model="KGEEAV", dataset=DATA, training_loop=loop, epochs=1, n_trials=1, **SEARCHES[search])
        found.save_to_directory("found")
    assert found.study.best_value > 0


def test_a_trial_that_is_too_large_fails_alone():
    sizes = {"embedding_dim": {"type": "categorical", "choices": [10**12, 4]}}
    grid = {"sampler": "grid", "sampler_kwargs": {"search_space": {"model.embedding_dim": [10**12, 4]}}}
    fixed = dict.fromkeys(("value_dim", "scoring_fct_norm", "scale", "constraint_weight", "cubic_weight", "aids"), 1)
    found = hpo_pipeline(
        model="KREAR",
        dataset=DATA,
        model_kwargs=fixed,
        model_kwargs_ranges=sizes,
        epochs=1,
        n_trials=2,
        **grid,
        training_kwargs={"batch_size": 8},
        optimizer_kwargs={"lr": 0.1},
        negative_sampler_kwargs={"num_negs_per_pos": 1},
    )
    assert sorted(trial.state.name for trial in found.study.trials) == ["COMPLETE", "FAIL"]


def test_a_study_resumes_with_its_device_named(tmp_path):
    search = functools.partial(eav.tune, DATA, epochs=1, trials=1, evidence=False, storage=tmp_path / "study.db")
    search()
    assert len(search(device="cpu").study.trials) == 2


def test_mlflow_takes_the_metrics(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    store = {"tracking_uri": tmp_path.as_uri(), "experiment_name": "toy"}
    predictor = eav.fit(DATA, epochs=2, evidence=False, result_tracker="mlflow", result_tracker_kwargs=store)
    logged = mlflow.last_active_run().data.metrics
    assert logged["testing.link.all.filtered.hits_at_10"] == predictor.metrics["link.all.filtered.hits@10"]
    assert "validation.overall.all.filtered.hits_at_1" in logged


@pytest.mark.parametrize("name", ["KGEEAV", "KREAR", "FastCrossE"])
def test_pykeen_train(name, tmp_path):
    attributes = [] if name == "FastCrossE" else ["--attributes", "embassy,ngo"]
    command = build_cli_from_cls(model_resolver.lookup(name))
    with pytest.raises(SystemExit, match="0"):
        command(["--dataset", "nations", "-n", "1", "--output-directory", tmp_path, *attributes], standalone_mode=False)
    model = torch.load(tmp_path / "trained_model.pkl", weights_only=False)
    assert model.schema.names == (["embassy", "ngo"] if attributes else [])


def test_pykeen_ls_names_the_papers_and_where_to_import_from(capsys):
    from pykeen.cli import _help_interactions, _help_models

    for listing, suffix in ((_help_models, ""), (_help_interactions, "Interaction")):
        lines = listing()[0].splitlines()
        for name, author in (("KGEEAV", "Lyu"), ("KREAR", "Lin"), ("FastCrossE", "Zhang")):
            assert any(f"`pykeen_crosse_eav.models.{name}{suffix}`" in line and author in line for line in lines)
            assert getattr(eav.models, name + suffix) is getattr(eav, name + suffix)
    assert "crosse_eav" not in capsys.readouterr().err


def test_uncertainty_finds_the_dropout():
    model = eav.FastCrossE(triples_factory=DATA.training, embedding_dim=8)
    assert predict_t_uncertain(model, DATA.testing.mapped_triples[:, :2]).uncertainty.min() > 0


def test_another_regularizer_is_named_and_not_resumed(tmp_path):
    run = functools.partial(
        pipeline, model="KGEEAV", dataset=DATA, training_loop="EAV", regularizer="lp", epochs=1, **QUIET
    )
    checkpoint = {"checkpoint_name": "run.pt", "checkpoint_directory": tmp_path}
    for _ in range(2):
        run(training_kwargs=dict(checkpoint))
    with pytest.raises(eav.InputError, match="regularizer was"):
        run(training_kwargs=dict(checkpoint), regularizer_kwargs={"weight": 0.5})


def test_fit_takes_a_factory(people):
    predictor = eav.fit(people.training, epochs=1, evidence=["priors"])
    assert predictor.measured_on == "validation"
    assert predictor.training.num_triples + len(predictor.held_out) == people.training.num_triples


def test_fit_takes_an_instance():
    model = eav.KREAR(triples_factory=DATA.training, embedding_dim=6)
    before = model.entity_representations[0].weight.clone()
    predictor = eav.fit(DATA, model=model, epochs=1, evidence=["priors"])
    assert predictor.model.embedding is model
    assert not torch.equal(before, model.entity_representations[0].weight)
    assert predictor.refit().model.embedding.arguments["embedding_dim"] == 6
    with pytest.raises(eav.InputError, match="from_result"):
        eav.fit(DATA, model=model_resolver.make("TransE", triples_factory=DATA.training))


def test_apples_gpu_is_refused():
    with pytest.raises(eav.InputError, match="mps"):
        eav.fit(DATA, device="mps")


def test_each_worker_takes_its_own_gpu_and_an_unusable_one_gives_way(monkeypatch, caplog):
    from pykeen_crosse_eav import devices

    current = []
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1])
    assert chosen_device("cuda") == torch.device("cuda", 3)

    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nfor execution on the device")

    monkeypatch.setattr(torch, "ones", fail)
    with caplog.at_level(logging.WARNING):
        assert devices._default_device.__wrapped__() == torch.device("cpu")
    assert caplog.messages == [
        "Training on the CPU, as torch cannot use the GPU: CUDA error: no kernel image is available"
    ]
