"""Every model against its formula, in every form that PyKEEN asks for scores."""

import itertools
import pickle

import pytest
import torch
from helpers import QUIET, dataset_of, scramble, toy
from pykeen.models import CrossE, make_model
from pykeen.nn.modules import interaction_resolver
from pykeen.pipeline import pipeline
from pykeen.predict import predict_all, predict_target, predict_triples

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.kernels.segments import Segments

EXTRAS = {"attribute_correlations": True}


def formula(model, h, r, t, link, norm):
    """Score one triple, by the model's relation id, in float64 and as the papers write it."""
    schema, step = model.schema, 1 + model.use_inverse_triples
    entities = model.entity_representations[0]().double()
    if (attribute := int(schema.attribute_of[r // step])) < 0:
        head, tail, (shift, *rest) = (
            entities[h],
            entities[t],
            [part()[r].double() for part in model.relation_representations],
        )
        if link == "CrossE":
            return torch.tanh(rest[0] * head + rest[0] * head * shift + model.interaction.bias) @ tail
        if link == "Affine":
            head = head + rest[0] * head + rest[1] * torch.cat([head[3:], head[:3]])
        if link == "TransR":
            head, tail = head @ rest[0], tail @ rest[0]
        return model.default_link_bias - (head + shift - tail).norm(p=norm)
    entity, value = (t, h) if r % step else (h, t)
    if value not in schema.domain(attribute):
        return None
    space = model.attribute_space
    image = torch.tanh(entities[entity] @ space.matrices()[attribute].double() + space.offsets()[attribute])
    vector = space.values()[space.value_ids.tolist().index(value)].double()
    if isinstance(model, eav.KGEEAV):
        normal = space.normals()[entity].double()
        vector = vector - (normal @ vector) * normal / (normal @ normal)
    return 7 - (image - vector).norm(p=norm)


def every_triple(model):
    shape = (model.num_entities, model.num_relations, model.num_entities)
    return torch.tensor(list(itertools.product(*map(range, shape)))), shape


@pytest.mark.parametrize("model_class", [eav.KREAR, eav.KGEEAV])
@pytest.mark.parametrize("link", ["TransE", "TransR", "CrossE", "Affine"])
@pytest.mark.parametrize(("norm", "inverses"), [(1, False), (2, True)])
@torch.no_grad()
def test_every_form_of_score_follows_the_formula(model_class, link, norm, inverses):
    settings = {"embedding_dim": 6, "value_dim": 5, "link_interaction": link, "scoring_fct_norm": norm}
    model = scramble(model_class(triples_factory=toy(inverses).training, random_seed=0, **settings))
    triples, shape = every_triple(model)
    plain = [formula(model, *triple, link, norm) for triple in triples.tolist()]
    expected = torch.tensor([-1000.0 if score is None else float(score) for score in plain]).view(shape)
    cube = triples.view(*shape, 3)
    forms = [
        model.score_hrt(triples).view(shape),
        model.score_t(cube[:, :, 0, :2].flatten(0, 1)).view(shape),
        model.score_t(triples[:, :2], tails=triples[:, 2:]).view(shape),
        model.score_h(cube[0, :, :, 1:].flatten(0, 1)).T.reshape(shape),
        model.score_h(triples[:, 1:], heads=triples[:, :1]).view(shape),
        model.score_r(cube[:, 0, :, ::2].flatten(0, 1)).view(shape[0], shape[2], -1).transpose(1, 2),
        model.score_r(triples[:, ::2], relations=triples[:, 1:2]).view(shape),
    ]
    for scores in forms:
        torch.testing.assert_close(scores, expected, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("inverses", [False, True])
@torch.no_grad()
def test_final_scores_agree_for_every_caller_and_bar_other_candidates(inverses):
    training = toy(inverses).training
    model = scramble(eav.KGEEAV(triples_factory=training, embedding_dim=6, random_seed=0, **EXTRAS))
    entity, relation, size = training.entity_to_id, training.relation_to_id, model.num_entities
    queries = torch.cartesian_prod(torch.arange(size), torch.arange(model.num_real_relations))
    before = queries.clone()
    scores = model.predict_t(queries)
    assert torch.equal(model.predict_t(queries), scores)
    assert torch.equal(queries, before)
    some = torch.tensor([7, 0, 3])
    torch.testing.assert_close(model.predict_t(queries, tails=some), scores[:, some])
    torch.testing.assert_close(model.predict_hrt(torch.nn.functional.pad(queries, (0, 1), value=3)), scores[:, 3:4])
    torch.testing.assert_close(model.predict_h(queries.flip(1), heads=some), model.predict_h(queries.flip(1))[:, some])

    def candidates(scores):
        return {label for label, i in entity.items() if scores[0, i] > -torch.inf}

    things = {"ada", "ben", "cy", "dee", "lyon", "oslo"}
    assert candidates(model.predict_t(torch.tensor([[0, relation["speaks"]]]))) == {"en", "fr", "no"}
    assert candidates(model.predict_t(torch.tensor([[0, relation["born"]]]))) == {"lyon", "oslo"}
    assert candidates(model.predict_t(torch.tensor([[0, relation["knows"]]]))) == things
    assert candidates(model.predict_h(torch.tensor([[relation["speaks"], entity["fr"]]]))) == things


@pytest.mark.parametrize("inverses", [False, True])
@torch.no_grad()
def test_fast_crosse_equals_pykeens(inverses):
    training = toy(inverses).training
    stock = scramble(CrossE(triples_factory=training, embedding_dim=9, random_seed=0))
    ours = eav.FastCrossE(triples_factory=training, embedding_dim=9, random_seed=1)
    ours.load_state_dict(stock.state_dict())
    for target in ("head", "relation", "tail"):
        expected = stock.predict(training.mapped_triples, target)
        torch.testing.assert_close(ours.predict(training.mapped_triples, target), expected)


@torch.no_grad()
def test_crosse_s():
    model = scramble(eav.FastCrossE(triples_factory=toy().training, embedding_dim=5, crossover=False, random_seed=0))
    entities, (relations,) = model.entity_representations[0](), [part() for part in model.relation_representations]
    expected = torch.tanh(entities[1] + relations[2] + model.interaction.bias) @ entities.T
    torch.testing.assert_close(model.predict_t(torch.tensor([[1, 2]]))[0], expected)


@pytest.mark.parametrize("name", ["KGEEAV", "KREAR", "FastCrossE"])
def test_interactions_work_on_their_own(name):
    arguments = {"embedding_dim": 4} if name == "FastCrossE" else {}
    interaction, training = interaction_resolver.make(name, arguments), toy().training
    dimensions = {"d": 4} if name == "FastCrossE" else {"d": 4, "e": 3}
    model = make_model(dimensions, interaction, triples_factory=training, random_seed=0).eval()
    triples = training.mapped_triples
    torch.testing.assert_close(model.score_t(triples[:, :2]).gather(1, triples[:, 2:]), model.score_hrt(triples))


class Scaled(eav.LinkInteraction):
    def query(self, h, r):
        return h * r.exp()


@pytest.mark.parametrize("objective", ["softmax", "logistic"])
def test_a_new_link_score_is_one_small_class(objective):
    changes = {"model_kwargs": {"link_interaction": Scaled}, "training_kwargs": {"objective": objective}}
    result = pipeline(dataset=toy(), model="KREAR", training_loop="EAV", evaluator="EAV", epochs=20, **changes, **QUIET)
    assert result.losses[-1] < result.losses[0]


@pytest.mark.parametrize("model", ["KGEEAV", "KREAR", "FastCrossE"])
@pytest.mark.parametrize(("loop", "inverses"), [("sLCWA", False), ("sLCWA", True), ("LCWA", False), ("LCWA", True)])
def test_stock_loops_and_pykeen_predict(model, loop, inverses):
    dataset, extras = toy(inverses), EXTRAS if model == "KGEEAV" else {}
    result = pipeline(
        dataset=dataset, model=model, model_kwargs={"embedding_dim": 8, **extras}, training_loop=loop, random_seed=0,
        loss="softplus" if loop == "sLCWA" else "crossentropy", optimizer_kwargs={"lr": 0.05}, **QUIET,
        training_kwargs={"num_epochs": 3, "batch_size": 2},
        training_loop_kwargs={"automatic_memory_optimization": False},
    )  # fmt: skip
    assert min(result.losses[1:]) < result.losses[0]
    answers = predict_target(result.model, head="dee", relation="speaks", triples_factory=dataset.training).df
    if model != "FastCrossE":
        assert set(answers["tail_label"][answers["score"] > -torch.inf]) == {"en", "fr", "no"}
    assert predict_triples(result.model, triples=dataset.testing, batch_size=2).scores.isfinite().all()
    assert len(predict_all(result.model, k=3).scores) == 3


def test_pykeens_own_loop_learns_attributes():
    facts = [f"p{i} {name} {name}{i % 6}" for name in ("trade", "tool", "guild") for i in range(120)]
    dataset = dataset_of(facts[30:], testing=facts[:30], attributes=["trade", "tool", "guild"])
    training = {"training_kwargs": {"batch_size": 8}, "optimizer_kwargs": {"lr": 0.01}, "random_seed": 0}
    result = pipeline(dataset=dataset, model="KGEEAV", evaluator="EAV", **training, **QUIET)
    assert result.get_metric("attribute.hits@1") > 0.5  # Chance gives a sixth.


@torch.no_grad()
def test_attribute_correlations_leave_the_entity_out():
    training = toy().training
    model = scramble(eav.KREAR(triples_factory=training, embedding_dim=4, attribute_correlations=True, random_seed=0))
    part, schema = model.attribute_correlations, model.schema
    held = [{pair for e, _, pair in model.graph.facts.tolist() if e == entity} for entity in range(model.num_entities)]
    attribute_of, vectors = schema.domains.rows().tolist(), part.vectors().double()
    for entity, pair in itertools.product(range(model.num_entities), range(schema.num_pairs)):
        terms = []
        for other in held[entity] - {pair}:
            holders = [pairs for e, pairs in enumerate(held) if other in pairs and e != entity]
            chance = sum(pair in pairs for pairs in holders) / max(1, len(holders))
            terms.append(chance * float(vectors[attribute_of[pair]] @ vectors[attribute_of[other]]))
        query = torch.tensor([entity]), torch.tensor([attribute_of[pair]]), Segments.from_matrix(torch.tensor([[pair]]))
        assert float(part.evidence(*query)) == pytest.approx(sum(terms) / max(1, len(terms)), abs=1e-5)


@torch.no_grad()
def test_relation_correlations():
    dataset = dataset_of(
        ["a r b", "c s b", "c r d", "a colour red", "c colour red", "b colour blue"], attributes=["colour"]
    )
    model = scramble(
        eav.KREAR(triples_factory=dataset.training, embedding_dim=4, relation_correlations=True, random_seed=0)
    )
    pair, links = torch.tensor([[0, 1]]), torch.tensor([1, 2])  # a and b; r and s.
    # Red heads have r twice and s once, and blue tails each once.
    expected = model.score_r(pair, relations=links).sigmoid() + 0.3 * torch.tensor([2 / 3 + 1 / 2, 1 / 3 + 1 / 2])
    torch.testing.assert_close(model.predict_r(pair, relations=links), expected)


def test_constraints_follow_their_formula():
    model = scramble(eav.KGEEAV(triples_factory=toy().training, embedding_dim=5, random_seed=0))
    space, facts = model.attribute_space, model.graph.facts
    queries = space.queries(model.entity_representations[0], facts[:, 0], facts[:, 1])
    bounded = torch.cat([queries.entities, queries.images, space.values(space.value_of_pair[facts[:, 2]])]).double()
    tilts = (queries.normals * queries.images).sum(1).square() / queries.images.square().sum(1)
    expected = 0.1 * ((bounded.square().sum(1) - 1).relu().sum() + (tilts - 0.01).relu().sum())
    assert space.penalty(queries, facts[:, 2]).item() == pytest.approx(expected.item(), rel=1e-5)


def test_a_pickled_model_scores_the_same():
    training = toy().training
    model = scramble(eav.KGEEAV(triples_factory=training, embedding_dim=4, random_seed=0, **EXTRAS))
    expected = model.predict(training.mapped_triples, "tail")
    assert torch.equal(pickle.loads(pickle.dumps(model)).predict(training.mapped_triples, "tail"), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"attributes": ["speks"]}, "Unknown attribute 'speks'.*'speaks'"),
        ({"embedding_dim": 0}, "embedding_dim must be a whole number"),
        ({"scoring_fct_norm": 3}, "scoring_fct_norm"),
        ({"link_interaction": "RotatE"}, "Unknown link_interaction 'RotatE'"),
        ({"attributes": [], "attribute_correlations": True}, "attributes must be named"),
        ({"embedding_dim": 10**6, "link_interaction": "TransR"}, "GB.*embedding_dim"),
    ],
)
def test_impossible_settings_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        eav.KGEEAV(triples_factory=toy().training, random_seed=0, **arguments)


def test_an_empty_graph_is_refused():
    training = toy().training
    with pytest.raises(InputError, match="empty"):
        eav.KREAR(triples_factory=training.clone_and_exchange_triples(training.mapped_triples[:0]), random_seed=0)


def test_a_dataset_that_declares_no_attributes_has_none():
    training = toy().training
    training.metadata.clear()
    assert eav.KGEEAV(triples_factory=training, random_seed=0).schema.names == []
