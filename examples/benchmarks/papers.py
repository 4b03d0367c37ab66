"""The papers' tables, each of our figures with the published one in brackets."""

import functools
import statistics
from typing import Any

import torch
from common import QUIET, Row, Rows, evaluate, figure, load, main, model_folder
from pykeen.datasets.base import Dataset, EagerDataset
from pykeen.models import MarginalDistributionBaseline
from torch import Tensor

import pykeen_crosse_eav as eav

FB24K_COLUMNS = {
    "Entity MR": "link.mr",
    "Entity Hits@10": "link.hits@10",
    "Relation Hits@1": "relation.hits@1",
    "Attribute MR": "attribute.mr",
    "Attribute Hits@1": "attribute.hits@1",
}
#: Raw / filtered, from Lin, Liu and Sun. KGE-EAV's rows add that paper's stated gains to KR-EAR's.
FB24K = {
    "TransE": ("259 / 200", "35.8 / 53.0", "65.9 / 83.8", "10.7 / 5.6", "36.5 / 55.9"),
    "TransH": ("282 / 224", "33.9 / 50.2", "64.9 / 84.1", "10.7 / 5.6", "38.5 / 57.9"),
    "TransR": ("260 / 200", "37.0 / 56.1", "65.2 / 84.5", "9.0 / 3.9", "42.7 / 65.6"),
    "krear-transe": ("186 / 133", "38.5 / 54.5", "67.9 / 86.2", "8.3 / 3.2", "47.2 / 69.0"),
    "krear-transe + CRA, AC": ("", "", "70.9 / 88.7", "7.5 / 3.0", "49.4 / 70.4"),
    "krear-transr": ("172 / 118", "39.5 / 57.3", "66.8 / 89.0", "8.3 / 3.2", "47.6 / 69.8"),
    "krear-transr + CRA, AC": ("", "", "71.5 / 90.4", "", "– / 70.8"),
    "kgeeav-transe": ("", "– / 55.0", "", "", "– / 70.2"),
    "kgeeav-transe + CRA, AC": ("", "", "", "", "– / 71.1"),
    "kgeeav-transr": ("", "– / 58.2", "", "", "– / 70.4"),
    "kgeeav-transr + CRA, AC": ("", "", "", "", "– / 71.5"),
}
#: MRR, Hits@1 and Hits@10, from Zhang et al.
CROSSE = {
    ("FB15k-237", "CrossE"): (".299", "21.1", "47.4"),
    ("FB15k-237", "CrossE_S"): (".110", "6.7", "19.8"),
    ("WN18", "CrossE"): (".830", "74.1", "95.0"),
    ("WN18", "CrossE_S"): (".469", "21.7", "87.3"),
}
#: The paper gives each dataset its own batch size and penalty. The preset has those of FB15k-237.
WN18_SETTINGS = {"training_kwargs": {"batch_size": 2048}, "optimizer_kwargs": {"lr": 0.01, "weight_decay": 1e-7}}
#: The validation facts choose among these numbers of epochs. The preset gets twice as many.
CROSSE_EPOCHS = (25, 50, 100)

#: The settings were chosen on a validation part. The tables train on all of the authors' training facts.
whole_fb24k = functools.partial(load, "FB24k", validation_share=0)


class TransHLink(eav.LinkInteraction):
    """TransH (Wang et al., 2014): a translation on the hyperplane of the relation's normal."""

    relation_shape = ("d", "d")
    relation_initializers = (torch.zeros_like, torch.randn_like)

    def query(self, h: Tensor, r: Any) -> Tensor:
        return self.candidate(h, r) + r[0]

    def candidate(self, t: Tensor, r: Any) -> Tensor:
        normal = torch.nn.functional.normalize(r[1], dim=-1)
        return t.addcmul(torch.linalg.vecdot(t, normal).unsqueeze(-1), normal, value=-1)


class MostFrequentValue(MarginalDistributionBaseline):
    """PyKEEN's baseline, which cannot score a part of the tails, and has no weights to tell its device by."""

    device = torch.device("cpu")

    def score_t(self, hr_batch: Tensor, *, tails: Tensor, **_: Any) -> Tensor:
        return super().score_t(hr_batch)[:, tails]


def _fb24k_row(name: str, results: eav.EAVMetricResults, seconds: float | str = "") -> Row:
    row: Row = {"Model": name}
    for (column, metric), published in zip(FB24K_COLUMNS.items(), FB24K.get(name, [""] * 5), strict=True):
        raw = figure(results, metric.replace(".", ".raw."))
        filtered = figure(results, metric)
        row[column] = "" if raw == "–" else f"{raw} / {filtered}" + (f" ({published})" if published else "")
    return row | {"Training, s": seconds}


def _preset_rows(*presets: str) -> Rows:
    for name in presets:
        correlations = {"attribute_correlations": True, "relation_correlations": True}
        tasks = {"tasks": ["relation", "attribute"]}
        result = eav.fit(whole_fb24k(), preset=name, model_kwargs=correlations, evaluator_kwargs=tasks, **QUIET).result
        # The correlations share no weight with the embeddings, so one model gives both rows.
        result.model.relation_correlations = None
        result.model.attribute_correlations = None
        yield _fb24k_row(name, evaluate(result.model, whole_fb24k()), result.train_seconds)
        yield _fb24k_row(f"{name} + CRA, AC", result.metric_results)


def krear() -> Rows:
    """KR-EAR on FB24k."""
    return _preset_rows("krear-transe", "krear-transr")


def kgeeav() -> Rows:
    """KGE-EAV on FB24k."""
    return _preset_rows("kgeeav-transe", "kgeeav-transr")


def baselines() -> Rows:
    """Models that treat FB24k's attributes as links."""
    dataset = whole_fb24k()
    known = eav.Schema.from_factory(dataset.training).as_arguments()
    frequent = MostFrequentValue(dataset.training, entity_margin=False)
    yield _fb24k_row("Most frequent value", evaluate(frequent, dataset, tasks=["attribute"], **known))
    for name, preset, link, epochs in (
        ("TransE", "krear-transe", "TransE", 60),
        ("TransH", "krear-transe", TransHLink, 15),
        ("TransR", "krear-transr", "TransR", 44),
    ):
        settings = {"model_kwargs": {"attributes": [], "link_interaction": link}, "evaluator_kwargs": known}
        result = eav.fit(dataset, preset=preset, epochs=epochs, **settings, **QUIET).result
        yield _fb24k_row(name, result.metric_results, result.train_seconds)


def _share_of_loops(model: eav.FastCrossE, dataset: Dataset) -> float:
    """Return the share of the validation facts whose head is the best answer to their tail's query."""
    with torch.no_grad():
        facts = dataset.validation.mapped_triples
        best = torch.cat([model.predict(part, "tail").argmax(dim=1) for part in facts.split(500)])
    return float((best.cpu() == facts[:, 0]).float().mean())


def _crosse_row(data: str, name: str) -> Row:
    """Choose the epochs on the validation facts, and then rank the test facts once."""
    dataset = load(data, create_inverse_triples=True)
    settings = WN18_SETTINGS if data == "WN18" else {}
    if name == "CrossE_S":
        settings = settings | {"model_kwargs": {"crossover": False}}
    is_preset = not settings
    choices = [epochs * (2 if is_preset else 1) for epochs in CROSSE_EPOCHS]
    validating = EagerDataset(dataset.training, testing=dataset.validation)
    fits = {epochs: eav.fit(validating, preset="crosse", epochs=epochs, **settings, **QUIET) for epochs in choices}
    best = max(fits.values(), key=lambda predictor: predictor.result.get_metric("link.mrr"))
    if is_preset:
        best.save(model_folder(data, preset="crosse"), overwrite=True)
    results = evaluate(best.model, dataset, tasks=["link"])
    row: Row = {"Data": data, "Model": name}
    for metric, published in zip(("MRR", "Hits@1", "Hits@10"), CROSSE[data, name], strict=True):
        row[metric] = f"{figure(results, f'link.{metric}')} ({published})"
    by_epochs = (f"{epochs}: {figure(own.result.metric_results, 'link.mrr')}" for epochs, own in fits.items())
    row["Validation MRR by epochs"] = ", ".join(by_epochs)
    row["The head comes first, %"] = ", ".join(
        f"{100 * _share_of_loops(own.model, dataset):.0f}" for own in fits.values()
    )
    return row | {"Training, s": best.result.train_seconds}


def crosse() -> Rows:
    """CrossE and CrossE_S on FB15k-237 and WN18."""
    return (_crosse_row(data, name) for data, name in CROSSE)


def _spread_of_values(model: eav.KREAR | eav.KGEEAV) -> float:
    """Return the L1 distance between two values of one entity, as a share of that to a random one of the domain."""
    facts = model.graph.facts
    space = model.attribute_space
    domains = model.schema.domains
    facts = facts.unique(dim=0)
    starts = (facts[1:, :2] == facts[:-1, :2]).all(dim=1).nonzero()[:, 0]
    attributes = facts[starts, 1]
    firsts = facts[starts, 2]
    seconds = facts[starts + 1, 2]
    draws = torch.rand(len(starts), generator=torch.Generator().manual_seed(0))
    others = domains.offsets[attributes] + (draws * domains.lengths[attributes]).long()
    vectors = space.values.weight.detach()[space.value_of_pair]
    held, random = ((vectors[firsts] - vectors[pairs]).abs().sum() for pairs in (seconds, others))
    return float(held / random)


def hyperplane() -> Rows:
    """KGE-EAV's claim, over three seeds. The two models differ in the hyperplane alone."""
    for model in ("KREAR", "KGEEAV"):
        runs = []
        for seed in range(3):
            settings = {"epochs": 100, "model_kwargs": {"link_bias": 7.0}, "evaluator_kwargs": {"tasks": ["attribute"]}}
            result = eav.fit(whole_fb24k(), preset=f"{model.lower()}-transe", seed=seed, **settings, **QUIET).result
            hits = [100 * result.get_metric(f"attribute.{subset}.hits@1") for subset in ("all", "single", "multi")]
            runs.append([*hits, 100 * _spread_of_values(result.model)])
        columns = zip(("Hits@1", "Single-valued", "Multi-valued", "Spread, %"), zip(*runs, strict=True), strict=True)
        yield {"Model": model} | {name: f"{statistics.mean(x):.1f} ± {statistics.stdev(x):.1f}" for name, x in columns}


if __name__ == "__main__":
    main(baselines, krear, kgeeav, crosse, hyperplane)
