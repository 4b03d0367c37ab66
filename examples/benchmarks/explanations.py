"""Whether explanations show facts, whether those facts matter, and how long they take."""

import pathlib
import statistics

import numpy as np
import pandas as pd
from common import QUIET, Row, Rows, load, main, timed, trained
from matplotlib.figure import Figure
from tables import made_up, with_gaps

import pykeen_crosse_eav as eav

GRAPHS = ("FB15k-237", "FB24k", "netflix")
NUM_QUERIES = 600
#: The facts of so many answers are retracted at once.
BATCH = 100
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


def _best_answers(name: str, predictor: eav.Predictor) -> pd.DataFrame:
    """Answer the tail queries of some test facts, each of another head."""
    facts = pd.DataFrame(load(name).testing.triples).sample(frac=1, random_state=0).drop_duplicates(0)[:NUM_QUERIES]
    return predictor.predict(facts[0].tolist(), facts[1].tolist(), k=1)


def shown_facts() -> Rows:
    """The share of best answers whose parts show a known fact, and the time of one explanation."""
    for name in GRAPHS:
        predictor = trained(name)
        answers = _best_answers(name, predictor).iloc[:, :3].to_numpy()
        explanations, seconds = zip(*(timed(predictor.explain, *fact) for fact in answers), strict=True)
        row = {"Data": name, "Show a fact, %": 100 * np.mean([any(p.facts for p in w.parts) for w in explanations])}
        row["The embedding leads, %"] = 100 * np.mean([why.parts[0].kind == "embedding" for why in explanations])
        yield row | {"Median, ms": 1000 * statistics.median(seconds)}


def _probabilities(predictor: eav.Predictor, facts: list[tuple[str, ...]]) -> list[float]:
    """An answer that has lost its head or its tail altogether counts as 0."""
    ids = predictor.labels.found_triples(facts)
    return [
        predictor.predict(head, relation, candidates=[tail])["probability"].sum() if is_there else 0.0
        for (head, relation, tail), is_there in zip(facts, (ids >= 0).all(dim=1).tolist(), strict=True)
    ]


def _retracted(name: str) -> Row:
    predictor = trained(name)
    random = np.random.default_rng(0)
    known = predictor.labels.frame(predictor.graph.triples)
    is_link = ~known["relation"].isin(predictor.attributes)
    cases = []
    for fact in _best_answers(name, predictor).iloc[:, :3].itertuples(index=False, name=None):
        why = predictor.explain(*fact)
        part = next((part for part in why.parts if part.kind != "embedding" and part.facts and part.weight > 0), None)
        own = known[(known["head"] == fact[0]) | (is_link & (known["tail"] == fact[0]))]
        others = [other for other in own.itertuples(index=False, name=None) if part and other not in part.facts]
        if part and len(others) >= len(part.facts):
            chosen = [others[place] for place in random.permutation(len(others))[: len(part.facts)]]
            cases.append({"fact": fact, "before": why.probability, "part": part.facts, "others": chosen})
    frame = pd.DataFrame(cases)
    falls = {}
    for arm in ("part", "others"):
        after = []
        for _, batch in frame.groupby(frame.index // BATCH):
            changed = predictor.without_facts({fact for facts in batch[arm] for fact in facts})
            after += _probabilities(changed, batch["fact"].tolist())
        falls[arm] = (frame["before"] - after).mean()
    row = {"Data": name, "Answers": len(frame), "Probability": frame["before"].mean()}
    return row | {
        "Fall, the part's": falls["part"],
        "Fall, others": falls["others"],
        "Ratio": falls["part"] / falls["others"],
    }


def retraction() -> Rows:
    """Retract the facts of the top part that is not the embedding, or as many of the head's other facts."""
    return map(_retracted, GRAPHS)


def noise() -> Rows:
    """How often a column of pure noise is among the parts, on synthetic tables."""
    random = np.random.default_rng(0)
    for size in (300, 3000):
        table = with_gaps(made_up(size, 9, num_classes=6), 0.1)
        words = random.integers(200, size=(size, 8)).astype(str)
        noises = {
            "few values": [f"v{code}" for code in random.integers(5, size=size)],
            "many values": [f"w{code}" for code in random.integers(size // 10, size=size)],
            "numbers": random.normal(size=size).round(3),
            "text": [" ".join(f"word{word}" for word in row) for row in words],
        }
        predictor = eav.fit(eav.read_dataset(table=table.assign(**noises), quiet=True), **QUIET).refit()
        fills = predictor.complete(0, relations=table.columns[1:].tolist(), quiet=True).iloc[:1000, :3].to_numpy()
        shown = [predictor.explain(*fact).parts for fact in fills]
        row = {"Rows": size, "Explanations": len(shown)}
        for name in noises:
            is_named = [any(p.about == name or any(f.relation == name for f in p.facts) for p in own) for own in shown]
            row[f"{name}, %"] = 100 * np.mean(is_named)
        yield row


def many_fills() -> Rows:
    """10,000 fills with their reasons."""
    for name in GRAPHS:
        predictor = trained(name)
        queries = pd.DataFrame(load(name).testing.triples).sample(10_000, replace=True, random_state=0)
        answers, seconds = timed(predictor.predict, queries[0].tolist(), queries[1].tolist(), k=1, why=True)
        yield {"Data": name, "Answers": len(answers), "Seconds": seconds}


def picture() -> Rows:
    """Draw docs/explanation.svg: the answer on People whose parts are of the most kinds."""
    predictor = trained("People")
    fills = predictor.complete(0.8, relations="language", quiet=True).iloc[:200, :3].to_numpy()
    explanations = (why for fact in fills if (why := predictor.explain(*fact, paths=1)).paths)
    best = max(explanations, key=lambda why: len({part.kind for part in why.parts}))
    best.save(pathlib.Path("docs/explanation.svg"), overwrite=True)
    yield {"Fact": best.title}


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


def paper_method() -> Rows:
    """The CrossE paper's Recall and AvgSupport on FB15k-237. It also draws docs/analogies.svg."""
    dataset = load("FB15k-237")
    figure = Figure(figsize=(9, 3.2), layout="constrained")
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


if __name__ == "__main__":
    main(shown_facts, retraction, noise, many_fills, picture, planted_rules, paper_method)
