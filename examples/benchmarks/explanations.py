"""How many facts are explained, how well the evidence tells true from false, and how fast."""

import statistics
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import QUIET, Row, Rows, apart, load, main, model_folder, peak_gigabytes, timed, trained
from matplotlib.figure import Figure
from pykeen.datasets.base import EagerDataset
from sklearn.metrics import roc_auc_score

import pykeen_crosse_eav as eav

MODELS = {"FB15k-237": {"model": "FastCrossE"}, "FB24k": {}}
#: People's rules, as the relations along their paths. A family's values may come from any of its members.
#: The rule for professions takes three steps, so no path can show it.
KIN = (("married_to",), ("child_of",))
RULES = {
    "married_to": [("married_to",)],
    "language": [("mother_tongue",), ("lives_in", "official_language")],
    "birthplace": [("child_of", "lives_in")],
    "mother_tongue": [(*kin, "mother_tongue") for kin in KIN] + [("language",)],
    "lives_in": [(*kin, "lives_in") for kin in KIN] + [("works_for", "located_in"), ("birthplace",)],
    "hobby": [(*kin, "hobby") for kin in KIN],
}


def _test_facts(name: str, predictor: eav.Predictor) -> dict[str, pd.DataFrame]:
    facts = pd.DataFrame(load(name).testing.triples, columns=["head", "relation", "tail"])
    is_value = facts["relation"].isin(predictor.attributes)
    parts = {f"{name} links": facts[~is_value], f"{name} attributes": facts[is_value]}
    return {title: part for title, part in parts.items() if len(part)}


def _wrong_answers(name: str, predictor: eav.Predictor, facts: pd.DataFrame) -> dict[str, list[str | None]]:
    """Return for each fact a random false tail that its relation has in training, and the model's best false one."""
    dataset, random = load(name), np.random.default_rng(0)
    true = {tuple(fact) for part in dataset.factory_dict.values() for fact in part.triples.tolist()}
    tails = pd.DataFrame(dataset.training.triples).groupby(1)[2].unique()
    found: dict[str, list[str | None]] = {"random": [], "best wrong": []}
    for head, relation, _ in facts.itertuples(index=False):
        candidates = (random.permutation(tails.get(relation, [])), predictor.predict(head, relation, k=100)["tail"])
        for answers, ordered in zip(found.values(), candidates, strict=True):
            answers.append(next((tail for tail in ordered if (head, relation, tail) not in true), None))
    return found


def _best(evidence: Any) -> float:
    return max((piece.confidence for piece in evidence if piece.supports), default=0)


def quality() -> Rows:
    """Coverage of all test facts, and the AUC of the overall confidence on 3,000 of them."""
    for name, choice in MODELS.items():
        predictor = trained(name, **choice)
        for title, facts in _test_facts(name, predictor).items():
            explained = (predictor.explain(*fact) for fact in facts.itertuples(index=False))
            best, either = np.array([(_best(why.paths), _best(why.paths + why.clues)) for why in explained]).T
            row = {"Facts": title, "Supported path": (best > 0).mean(), "Above 0.1": (best > 0.1).mean()}
            row |= {"Path or clue": (either > 0).mean(), "Either above 0.1": (either > 0.1).mean()}
            sample = facts.sample(3000, random_state=0)
            for kind, tails in _wrong_answers(name, predictor, sample).items():
                pairs = sample.assign(wrong=tails).dropna().itertuples(index=False)
                scores = [predictor.explain(h, r, tail).confidence for h, r, *both in pairs for tail in both]
                row[f"AUC, {kind}"] = roc_auc_score([1, 0] * (len(scores) // 2), scores)
            yield row


def _follows_a_rule(predictor: eav.Predictor, fact: list[str]) -> tuple[bool, bool]:
    """Tell whether the known facts give this one by a planted rule, and whether such a rule is the top explanation."""
    why = predictor.explain(*fact, paths=1000, supports=0)
    rules = RULES[fact[1]]
    planted = [tuple(step.relation for step in path.facts) in rules for path in why.paths]
    return any(planted), bool(planted) and planted[0]


def planted_rules() -> Rows:
    """People's test facts that follow from a planted rule."""
    predictor = trained("People")
    rows = [
        (fact[1], *_follows_a_rule(predictor, fact))
        for fact in load("People").testing.triples.tolist()
        if fact[1] in RULES
    ]
    frame = pd.DataFrame(rows, columns=["relation", "follows", "first"]).query("follows")
    for relation, group in [*frame.groupby("relation"), ("all", frame)]:
        yield {"Relation": relation, "Facts": len(group), "Rule comes first, %": 100 * group["first"].mean()}


def _time_test_set(facts: list[list[str]]) -> Row:
    predictor, loading = timed(eav.load, model_folder("FB15k-237", **MODELS["FB15k-237"]))
    seconds = np.array([timed(predictor.explain, *fact)[1] for fact in facts])
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    row = {"Graph": "FB15k-237", "Median, ms": median, "99th percentile, ms": slow}
    return row | {"All, with the index, s": loading + seconds.sum(), "GB": peak_gigabytes()}


def _time_hubs() -> Row:
    leaves = [f"n{number}" for number in range(1_000_000)]
    links = [pd.DataFrame({"head": leaves, "relation": f"in {hub}", "tail": hub}) for hub in ("a", "b")]
    links.append(pd.DataFrame({"head": leaves[:1000], "relation": "knows", "tail": leaves[1000:2000]}))
    training = eav.read_dataset(pd.concat(links, ignore_index=True), attributes=[], quiet=True).training
    predictor = eav.Predictor(eav.FastCrossE(triples_factory=training, embedding_dim=8, random_seed=0), training)
    facts = [("a", "knows", "b"), ("n1", "knows", "n5"), ("n1", "in a", "b"), ("n7", "in a", "a")] * 25
    seconds = np.array([timed(predictor.explain, *fact)[1] for fact in facts])
    row = {"Graph": "Two hubs of a million neighbours", "Median, ms": 1000 * np.median(seconds)}
    row["99th percentile, ms"] = 1000 * np.quantile(seconds[4:], 0.99)
    return row | {"All, with the index, s": seconds.sum(), "GB": peak_gigabytes()}


def times() -> Rows:
    """FB15k-237's whole test set, and 100 facts around two huge hubs."""
    trained("FB15k-237", **MODELS["FB15k-237"])
    yield apart(_time_test_set, load("FB15k-237").testing.triples.tolist())
    yield apart(_time_hubs)


def paper_method() -> Rows:
    """The CrossE paper's Recall and AvgSupport on FB15k-237. It also draws docs/analogies.svg."""
    dataset, figure = load("FB15k-237"), Figure(figsize=(9, 3.2), layout="constrained")
    recall, support = figure.subplots(1, 2)
    for name, preset, colour in (("CrossE", "crosse", "C0"), ("TransE", "krear-transe", "C1")):
        model = trained("FB15k-237", preset=preset)
        found = eav.analogies(model.model, model.training, dataset.testing.mapped_triples, k_r=5, k_e=20)
        by_relations = {k_r: found.metrics(k_r, 10) for k_r in range(1, 6)}
        recall.plot(list(by_relations), [m["recall"] for m in by_relations.values()], "o-", color=colour, label=name)
        support.plot(range(1, 21), [found.metrics(3, k_e)["avg_support"] for k_e in range(1, 21)], color=colour)
        for k_r in (1, 3, 5):
            cells = {f"k_e = {k_e}": found.metrics(k_r, k_e) for k_e in (1, 5, 10, 20)}
            yield {"Model": name, "k_r": k_r} | {
                k: "{recall:.2f} / {avg_support:.1f}".format(**m) for k, m in cells.items()
            }
    recall.set(xlabel="similar relations k_r (k_e = 10)", ylabel="Recall", xticks=range(1, 6), ylim=0)
    support.set(xlabel="similar entities k_e (k_r = 3)", ylabel="AvgSupport", xticks=[1, 5, 10, 15, 20], ylim=0)
    recall.legend()
    figure.savefig("docs/analogies.svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def _ranks_without(dataset: Any, removed: set[tuple[str, ...]], facts: list[Any], seed: int) -> pd.Series:
    kept = torch.tensor([tuple(fact) not in removed for fact in dataset.training.triples.tolist()])
    smaller = dataset.training.clone_and_exchange_triples(dataset.training.mapped_triples[kept])
    parts = EagerDataset(smaller, dataset.testing, dataset.validation)
    # Paths would enter the score directly, and prove nothing.
    predictor = eav.fit(parts, seed=seed, evidence=False, stopper=None, **QUIET)
    return predictor.evaluate(facts, tasks=["link", "attribute"]).ranks.query("subset != 'head'")["filtered"]


def removal() -> Rows:
    """Retrain on People without the head's facts in the top three paths, or without as many of its others."""
    dataset, predictor, random = load("People"), trained("People"), np.random.default_rng(0)
    known = dataset.training.triples
    facts, evidence, others, families = [], set(), set(), set()
    for fact in random.permutation(dataset.testing.triples).tolist():
        own = {path.facts[0] for path in predictor.explain(*fact, paths=3).paths}
        right = predictor.predict(*fact[:2], k=1)["tail"].tolist() == fact[2:]
        if own and right and (family := fact[0].split()[-1]) not in families and len(facts) < 150:
            about = known[(known[:, 0] == fact[0]) | (known[:, 2] == fact[0])]
            facts.append(fact)
            families.add(family)
            evidence |= own
            others |= set(map(tuple, random.permutation(about)[: len(own)].tolist()))
    for name, removed in (("Nothing", set()), ("Random facts of the head", others), ("The paths' facts", evidence)):
        ranks = [_ranks_without(dataset, removed, facts, seed) for seed in range(3)]
        mrr = [(1 / run).mean() for run in ranks]
        spread = f"{statistics.mean(mrr):.3f} ± {statistics.stdev(mrr):.3f}"
        yield {"Removed": name, "Facts removed": len(removed), "Predictions": len(facts), "MRR": spread}


if __name__ == "__main__":
    main(quality, planted_rules, times, paper_method, removal)
