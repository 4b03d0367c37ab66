"""Each test fails once PyKEEN no longer needs the workaround that it names."""

import inspect

import numpy as np
import pykeen.datasets
import pykeen.models
import pytest
import torch
from helpers import QUIET, toy
from pykeen.datasets import Nations
from pykeen.datasets.base import EagerDataset
from pykeen.losses import MarginRankingLoss
from pykeen.models import TransE
from pykeen.nn.modules import TransRInteraction
from pykeen.pipeline import pipeline
from pykeen.predict import predict_target
from pykeen.regularizers import LpRegularizer
from pykeen.training import SLCWATrainingLoop, TrainingLoop
from pykeen.triples import TriplesFactory


def test_models_have_no_entry_point_hence_registration():
    assert "entrypoint" in inspect.getsource(pykeen.datasets)
    assert "entrypoint" not in inspect.getsource(pykeen.models)


def test_reloading_retypes_labels_hence_the_verbatim_factory(tmp_path):
    TriplesFactory.from_labeled_triples(np.array([["007", "r", "8"]])).to_path_binary(tmp_path)
    assert "007" not in TriplesFactory.from_path_binary(tmp_path).entity_to_id


def test_a_summary_needs_validation_hence_our_own():
    nations = Nations()
    with pytest.raises(AttributeError):
        EagerDataset(nations.training, nations.testing).summary_str()


def test_the_pipeline_ignores_loss_default_hence_the_loop_accepts_a_margin_loss():
    result = pipeline(model="ComplEx", dataset="Nations", epochs=1, random_seed=0, **QUIET)
    assert type(result.model.loss) is MarginRankingLoss is not result.model.loss_default


def test_gradient_clipping_fails_hence_we_register_its_callback():
    with pytest.raises(ValueError, match="never initialized"):
        pipeline(model="TransE", dataset="Nations", training_kwargs={"gradient_clipping_max_norm": 1.0}, **QUIET)


def test_a_matrix_shape_counts_as_a_dimension_hence_our_own_list():
    assert "de" in TransRInteraction(p=1).dimensions


def test_the_checksum_covers_the_current_rate_hence_our_own():
    training = Nations().training
    loop = SLCWATrainingLoop(model=TransE(triples_factory=training, random_seed=0), triples_factory=training)
    before = loop.checksum
    loop.optimizer.param_groups[0]["lr"] /= 2
    assert loop.checksum != before


def test_each_epoch_collects_garbage_hence_our_own_epoch():
    assert "gc.collect()" in inspect.getsource(TrainingLoop._train_epoch)


def test_a_stopper_that_never_fires_keeps_the_last_weights_hence_we_restore_the_best():
    stopper = {"frequency": 1, "patience": 9, "metric": "mr", "relative_delta": 0.0}
    result = pipeline(
        model="TransE", dataset="Nations", epochs=3, stopper="early", stopper_kwargs=stopper, use_testing_data=False,
        optimizer_kwargs={"lr": 0.05}, random_seed=0, **QUIET,
    )  # fmt: skip
    assert result.get_metric("mr") == result.stopper.results[-1] != result.stopper.best_metric


def test_the_classification_evaluator_fails_on_minus_infinity_hence_finite_scores():
    with pytest.raises(ValueError, match="infinity"):
        pipeline(model="KGEEAV", dataset=toy(), evaluator="classification", epochs=1, **QUIET)


def test_relation_targets_ignore_inverses_hence_candidates_of_the_predictor():
    training = Nations(create_inverse_triples=True).training
    model = TransE(triples_factory=training, random_seed=0)
    ask = {"model": model, "head": "usa", "tail": "uk", "triples_factory": training}
    alone = predict_target(**ask, targets=["embassy"]).df["score"].item()
    fact = torch.as_tensor(training.map_triples(np.array([["usa", "embassy", "uk"]])))
    assert alone != pytest.approx(model.predict_hrt(fact).item())


def test_the_checksum_misses_a_regularizers_weight_hence_our_repr():
    training = Nations().training
    models = (TransE(triples_factory=training, regularizer=LpRegularizer(weight=own)) for own in (0.1, 0.2))
    assert len({SLCWATrainingLoop(model=model, triples_factory=training).checksum for model in models}) == 1
