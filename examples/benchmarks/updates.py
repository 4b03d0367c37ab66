"""A model that lives on: graphs of new entities, and the time and the worth of further facts."""

import pandas as pd
import torch
from common import Rows, data_file, load, main, timed, trained

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.graph.queries import HEAD, RELATION, TAIL
from pykeen_crosse_eav.ranking.sample import some_of

GRAPHS = ("grail-fb237_v2", "grail-WN18RR_v2")
NUM_FACTS = 1000


def _mrr_among(predictor: eav.Predictor, asked: torch.Tensor, true: torch.Tensor) -> float:
    """Rank both ends of some facts among the entities of the true ones, filtered by those. Ties share their rank."""
    is_outside = torch.ones(predictor.model.num_entities, dtype=torch.bool)
    is_outside[true[:, ::2]] = False
    ranks = []
    for column, target in ((HEAD, "head"), (TAIL, "tail")):
        scores = predictor.model.predict(asked, target).cpu()
        own = scores.gather(1, asked[:, column, None])
        given = [RELATION, TAIL - column]
        queries, facts = (asked[:, None, given] == true[:, given]).all(dim=2).nonzero(as_tuple=True)
        scores[queries, true[facts, column]] = -torch.inf
        scores[:, is_outside] = -torch.inf
        ranks.append(1 + (scores > own).sum(dim=1) + (scores == own).sum(dim=1) / 2)
    return torch.cat(ranks).reciprocal().mean().item()


def new_entities() -> Rows:
    """GraIL's graphs of entities that training never saw, given by ``with_facts``: filtered MRR among those."""
    for name in GRAPHS:
        files = {part: data_file(f"tasks/{name}/new-{part}.txt") for part in ("known", "valid", "test")}
        parts = {part: pd.read_csv(file, sep="\t", header=None, dtype=str) for part, file in files.items()}
        updated, seconds = timed(trained(name).with_facts, parts["known"])
        ids = {part: updated.labels.triples(facts.to_numpy()) for part, facts in parts.items()}
        true = torch.cat(list(ids.values()))
        figures = {f"new-{part}": _mrr_among(updated, ids[part], true) for part in ("valid", "test")}
        yield {"Data": name, **figures, "`with_facts`, s": seconds}


def _answer_after(predictor: eav.Predictor, added: pd.DataFrame, retracted: pd.DataFrame) -> pd.DataFrame:
    head, relation, _ = predictor.labels.frame(predictor.graph.links[:1]).iloc[0]
    return predictor.with_changes(added, retracted).predict(head, relation)


def speed() -> Rows:
    """Seconds for an update of FB24k with the first answer after it. The loaded model has answered before."""
    predictor = trained("FB24k", epochs=1)
    held_out, known = (
        predictor.labels.frame(some_of(facts, NUM_FACTS)) for facts in (predictor.held_out, predictor.graph.triples)
    )
    nothing = known[:0]
    predictor.predict(known["head"][0], known["relation"][0])
    changes = {
        "1,000 facts of known entities": (held_out, nothing),
        "1,000 facts of new entities": (held_out.assign(head="new " + held_out["head"]), nothing),
        "1,000 facts retracted": (nothing, known),
        "3 facts retracted": (nothing, known[:3]),
    }
    for title, change in changes.items():
        yield {"Change": title, "Seconds": timed(_answer_after, predictor, *change)[1]}


def further_facts() -> Rows:
    """The test MRR of a model as it is, and once it is given its validation facts."""
    for name in GRAPHS:
        dataset = load(name)
        predictor = trained(name)
        testing = dataset.testing.mapped_triples
        true = torch.cat([part.mapped_triples for part in dataset.factory_dict.values()])
        models = {"Before": predictor, "After": predictor.with_facts(dataset.validation.triples)}
        yield {"Data": name} | {title: _mrr_among(model, testing, true) for title, model in models.items()}


if __name__ == "__main__":
    main(new_entities, speed, further_facts)
