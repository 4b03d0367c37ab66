"""A GPU against the CPU. Without one, the last test runs the others on a simulated device."""

import contextlib
import json
import os
import subprocess
import sys
import types
import warnings

import pandas as pd
import pytest
import torch
from helpers import toy
from pykeen.pipeline import pipeline
from pykeen.training.callbacks import TrainingCallback
from torch.optim.optimizer import register_optimizer_step_post_hook

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.kernels import plain, twins
from pykeen_crosse_eav.kernels.adam import AdamStep, adam_
from pykeen_crosse_eav.kernels.comparison import Comparison
from pykeen_crosse_eav.kernels.draws import UnknownSampler, cover_unknown
from pykeen_crosse_eav.kernels.grouped import Matrices, project
from pykeen_crosse_eav.kernels.known import Known
from pykeen_crosse_eav.kernels.pairwise import compare_pairwise
from pykeen_crosse_eav.kernels.ragged import compare_ragged, gather_rows, weighted_sums
from pykeen_crosse_eav.kernels.segments import Segments, offsets_of
from pykeen_crosse_eav.training.presets import merged

SIMULATED = "SIMULATED_GPU" in os.environ
if SIMULATED:
    import simulated_gpu


CHECKED_TWIN = twins.twin_for
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


@pytest.fixture
def device(monkeypatch):
    if not (SIMULATED or torch.cuda.is_available()):
        pytest.skip("There is no GPU.")
    device = simulated_gpu.DEVICE if SIMULATED else torch.device("cuda", 0)
    monkeypatch.setattr(twins, "twin_for", CHECKED_TWIN)
    if SIMULATED:
        monkeypatch.setattr(twins, "runs_triton", lambda _: True)
    with simulated_gpu.Simulation() if SIMULATED else contextlib.nullcontext():
        assert {CHECKED_TWIN(name, device).__module__ for name in twins._OUTPUTS} == {"pykeen_crosse_eav.kernels.gpu"}
        yield device


@pytest.mark.parametrize("fault", ["wrong", "no compiler"])
def test_a_twin_that_fails_its_check_gives_way_and_that_is_said_once(fault, monkeypatch, caplog):
    def broken(*arguments):
        if fault == "no compiler":
            raise RuntimeError("Python.h: No such file or directory")
        arguments[-1].zero_()

    monkeypatch.setattr(twins, "runs_triton", lambda _: True)
    monkeypatch.setitem(vars(twins), "gpu", types.SimpleNamespace(score=broken, compare=broken, push=plain.push))
    twins._say_once.cache_clear()
    chosen = [CHECKED_TWIN.__wrapped__(name, torch.device("cpu")) for name in ("push", "score", "compare")]
    assert chosen == [plain.push, plain.score, plain.compare]
    assert len(caplog.messages) == 1
    assert "score failed" in caplog.messages[0]


def assert_same(device, function, *inputs):
    """Compare values and gradients with those of the plain formulas in float64."""
    outcomes = []
    for place in ({"dtype": torch.float64}, {"device": device}):
        leaves = [tensor.to(**place).requires_grad_() for tensor in inputs]
        result = function(*leaves)
        weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(0)).to(**place)
        outcomes.append([x.cpu().double() for x in (result, *torch.autograd.grad((result * weights).sum(), leaves))])
    torch.testing.assert_close(outcomes[1], outcomes[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("measure", ["dot", "l1", "l2", "squared_l2"])
def test_comparisons(device, measure):
    comparison, lists = Comparison(measure, 1.5, 0.5), Segments(torch.randint(70, (41,)), torch.tensor([0, 0, 40, 41]))
    queries, table, normals = torch.randn(3, 21), torch.randn(70, 21), torch.randn(3, 21) / 21**0.5
    assert_same(device, lambda q, t: compare_ragged(comparison, q, t, lists), queries, table)
    assert_same(device, lambda q, t, w: compare_ragged(comparison, q, t, lists, w), queries, table, normals)
    assert_same(device, lambda q, t: compare_pairwise(comparison, q, t), queries, table)
    scores = compare_pairwise(comparison, table.to(device), table.flip(0)[:67].to(device))
    torch.testing.assert_close(scores.cpu(), comparison(table[:, None], table.flip(0)[:67]), rtol=1e-4, atol=1e-2)


def test_sums_rows_and_matrices(device):
    lists, weights, ids = Segments(torch.randint(9, (30,)), torch.tensor([0, 0, 30])), torch.rand(30), torch.arange(70)
    assert_same(device, lambda t: weighted_sums(t, lists, weights), torch.randn(9, 5))
    assert_same(device, lambda t: gather_rows(t, lists.items.view(10, 3)), torch.randn(9, 5))
    assert_same(device, lambda x, t: project(x, Matrices(t, ids % 3)), torch.randn(70, 5), torch.randn(4, 5 * 7))
    assert_same(device, lambda x, t: project(x, Matrices(t, ids[:2])), torch.randn(2, 66), torch.randn(2, 66 * 70))
    with pytest.raises(IndexError):
        gather_rows(torch.randn(9, 5).to(device), ids)


def test_adam_updates_the_touched_rows(device):
    touched, step = torch.rand(70) < 0.5, AdamStep(0.1, 0.9, 0.99, 1e-3, 0.95)
    tables = [torch.randn(70, 33), torch.randn(70, 33) * touched[:, None], torch.randn(70, 33), torch.rand(70, 33)]
    there, plain = [table.to(device, copy=True) for table in tables], [table.double() for table in tables]
    adam_(step, *there, touched.to(device))
    adam_(step, *tables, touched)
    adam_(step, *plain, touched)
    torch.testing.assert_close([table.cpu() for table in there], tables)
    torch.testing.assert_close([table.float() for table in plain], tables)


def test_draws_and_masks_spare_exactly_the_known(device):
    sets = [set(), {0, 1}, {2, 11}, set(range(12)), set(), {5}, set(range(1, 12)), set()]
    offsets = offsets_of(torch.tensor([len(answers) for answers in sets]))
    known = Known(torch.tensor([a for answers in sets for a in sorted(answers)]), offsets[:-1], offsets[1:])
    pool = Segments.from_matrix(torch.arange(12)[None])
    sampler = UnknownSampler.make(Segments(torch.zeros_like(known.answers), offsets), known.answers, pool)
    drawn, possible = sampler.draw(torch.arange(8), torch.zeros(8, dtype=torch.long), 4000, device)
    masked = known.mask_(torch.zeros(8, 12, device=device), torch.arange(12)).cpu()
    every = Segments(*(part.cpu() for part in cover_unknown(known, 12, 12, device)[0]))
    some = Segments(*(part.cpu() for part in cover_unknown(known.take(torch.full((2000,), 2)), 12, 3, device)[0]))
    assert drawn.device == device
    for row, answers in enumerate(sets):
        unknown = [answer for answer in range(12) if answer not in answers]
        assert masked[row].isfinite().nonzero()[:, 0].tolist() == unknown
        assert every.select(torch.tensor([row])).items.tolist() == unknown
        assert bool(possible[row]) == bool(unknown)
        shares = drawn.cpu()[row].bincount(minlength=12) / 4000
        assert shares[unknown].tolist() == pytest.approx([1 / max(1, len(unknown))] * len(unknown), abs=0.035)
        assert not unknown or not shares[list(answers)].any()
    expected = [0 if answer in sets[2] else 0.3 for answer in range(12)]
    assert (some.items.bincount(minlength=12) / 2000).tolist() == pytest.approx(expected, abs=0.04)


class Waits(TrainingCallback):
    """Notes where the last step makes the CPU wait for the device."""

    def __init__(self):
        super().__init__()
        self.places, self.step = [], contextlib.ExitStack()
        self.is_training = False

    def pre_batch(self, **_):
        self.is_training = True
        if SIMULATED:
            self.places = simulated_gpu.waits = []
        else:
            self.places = self.step.enter_context(warnings.catch_warnings(record=True))
            warnings.filterwarnings("always", ".*synchronizing CUDA operation")
            torch.cuda.set_sync_debug_mode("warn")
            self.step.callback(torch.cuda.set_sync_debug_mode, "default")

    def post_epoch(self, **_):
        self.step.close()
        self.is_training = False
        if SIMULATED:  # The interpreter is slow, and so the plain formulas get their turn too.
            twins.twin_for = lambda name, _: getattr(plain, name)

    def note(self, *_):
        if not self.is_training:  # The sources and the combiner have optimisers too.
            return
        self.found = [str(place) for place in self.places if SIMULATED or "synchronizing CUDA" in str(place)]


@pytest.mark.parametrize(
    "choice",
    [
        {"model_kwargs": {"value_dim": 8}, "training_kwargs": {"num_negatives": 2, "relation_weight": 1.0}},
        {
            "model": "FastCrossE",
            "evidence": False,
            "training_kwargs": {"num_negatives": "all"},
        },
        {"preset": "kgeeav-transr", "training_kwargs": {"num_negatives": 3}},
        {"preset": "krear-transe", "model_kwargs": {"attribute_correlations": True, "relation_correlations": True}},
        {"preset": "crosse"},
    ],
    ids=["defaults", "all", "transr", "correlations", "crosse"],
)
def test_a_step_never_waits_and_the_model_answers_as_on_the_cpu(device, tmp_path, choice):
    waits = Waits()
    choice = merged(choice, {"model_kwargs": {"embedding_dim": 8}, "training_kwargs": {"callbacks": waits}})
    with register_optimizer_step_post_hook(waits.note):
        trained = eav.fit(toy(), epochs=1, stopper=None, device=device, use_tqdm=False, **choice)
    assert waits.found == []
    trained.save(tmp_path)
    on_cpu = eav.load(tmp_path)
    for query in (("ada", "speaks", None), ("ada", "knows", None), (None, "lives", "lyon"), ("ada", None, "dee")):
        answers = (
            predictor.predict(*query).sort_values(["head", "relation", "tail"]) for predictor in (trained, on_cpu)
        )
        pd.testing.assert_frame_equal(*answers, atol=1e-3)
    pd.testing.assert_frame_equal(trained.complete(), on_cpu.complete(), atol=1e-3)
    assert len(trained.predict("eve", "speaks", facts=[("eve", "lives", "lyon")], why=True))


@pytest.mark.parametrize("loop", ["sLCWA", "LCWA"])
def test_pykeens_loops_and_evaluator(device, loop):
    options = {"model_kwargs": {"embedding_dim": 4}, "evaluation_kwargs": {"batch_size": 8}, "use_tqdm": False}
    result = pipeline(model="KGEEAV", dataset=toy(), training_loop=loop, epochs=1, device=device, **options)
    assert result.model.device == device
    assert 0 < result.get_metric("mrr") <= 1


@needs_gpu
def test_a_gpu_learns_as_well_as_the_cpu(people, predictor):
    result = eav.fit(people, epochs=20, device="cuda", use_tqdm=False).result
    assert result.get_metric("overall.mrr") == pytest.approx(predictor.result.get_metric("overall.mrr"), abs=0.03)


@pytest.mark.skipif(SIMULATED or sys.platform != "linux", reason="Triton runs on Linux.")
def test_on_a_simulated_gpu_and_compile_for_a_real_one(tmp_path):
    launched = tmp_path / "programs.json"
    environment = os.environ | {"SIMULATED_GPU": str(launched), "TRITON_INTERPRET": "1"}
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-n0", "-k", "not learns", "-p", "no:cacheprovider"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout[-5000:]

    import triton
    from triton.backends.compiler import GPUTarget

    from pykeen_crosse_eav.kernels import gpu

    programs = {}
    for name, kinds, constants in json.loads(launched.read_text()):  # Each variant at one of its sizes.
        programs[name, *map(constants.get, ("JOB", "TERM", "PROJECTED"))] = name, kinds, constants
    assert {name for name, *_ in programs} == {"_ragged", "_pairwise", "_multiply", "_outer_products", "_adam"}
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path)
        for name, kinds, constants in programs.values():
            program = getattr(gpu, name)
            signature = {p.name: p.annotation_type or kind for p, kind in zip(program.params, kinds, strict=False)}
            signature |= dict.fromkeys(constants, "constexpr")
            source = triton.compiler.ASTSource(program, signature, constants)
            assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]
