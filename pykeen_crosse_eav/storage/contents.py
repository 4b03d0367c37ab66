"""From a model to an index and tensors, and back. ``docs/format.md`` lists the fields."""

import json
import os
import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

from ..datasets.factories import VerbatimTriplesFactory
from ..declaration import ATTRIBUTES_KEY, Declaration
from ..errors import InputError
from ..evidence.source import Knowledge
from ..graph.schema import label_maps
from ..graph.traits import ids_of, numbered_facts
from ..migration import Version1, pop_prefixed, upgraded_notes
from ..models.aids import PROGRESS_KEY
from ..models.base import QueryModel
from ..models.crosse import FastCrossE
from ..models.eav import KGEEAV, KREAR
from ..randomness import seeded
from ..ranking.assembly import graph_of
from ..ranking.model import RankedModel, embedding_of
from ..ranking.ranker import Ranker
from ..traits import MIN_ROWS, NUMBER_COLUMNS, WORD_COLUMNS, Traits
from .folder import Index, Tensors, naming_damage, read_folder, write_folder

#: The names of tensors. These two hold ``(n, 3)`` ids.
_TRAINING_FACTS = "training_facts"
_HELD_OUT_FACTS = "held_out_facts"
#: ``(w, 2)`` rows of an entity and the place of one of its words in the vocabulary.
_WORDS = "traits.words"
#: The ``(m, 3)`` facts that stand for exact numbers, and those ``(m,)`` numbers.
_NUMBERED_FACTS = "traits.facts"
_NUMBERS = "traits.numbers"
#: The prefix of the counts of the paths' rules. Without them, the first query counts anew.
_RULES = "rules."
#: The prefix of the evidence's tensors. Those with none of these names are the embedding's.
_RANKER = "ranker."

_MODELS = {model.__name__: model for model in (FastCrossE, KGEEAV, KREAR)}


class Stored(NamedTuple):
    """A model, its training facts with their labels, JSON data about it, and the facts that were held out, if known."""

    model: Model
    training: CoreTriplesFactory
    notes: dict[str, Any]
    held_out: Tensor | None


def save(stored: Stored, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write the folder. Whenever this is interrupted, the folder is as it was or is whole."""
    index = _describe(stored)
    tensors = _weights_of(stored.model)
    tensors[_TRAINING_FACTS] = stored.training.mapped_triples.contiguous()
    if stored.held_out is not None:
        tensors[_HELD_OUT_FACTS] = stored.held_out.contiguous()
    vocabulary, words = _shared_words(stored.training)
    index["vocabulary"] = vocabulary
    tensors[_WORDS] = words
    tensors |= _exact_numbers(stored)
    if isinstance(stored.model, RankedModel):
        tensors |= {_RULES + name: counts.contiguous() for name, counts in stored.model.graph.rule_counts.items()}
    write_folder(pathlib.Path(path).expanduser(), index, tensors, overwrite)


def _in_id_order(ids: Mapping[str, int]) -> list[str]:
    return sorted(ids, key=ids.__getitem__)


def _describe(stored: Stored) -> Index:
    """Return the index, but for its vocabulary, as plain JSON data."""
    embedding = embedding_of(stored.model)
    if not isinstance(embedding, QueryModel):
        raise InputError(
            f"Only this plugin's models can be saved so. For {type(embedding).__name__}, use save_to_directory."
        )
    entity_ids, relation_ids = label_maps(stored.training)
    index = {
        "model": type(embedding).__name__,
        "arguments": embedding.arguments,
        "inverse_triples": stored.training.create_inverse_triples,
        "entities": _in_id_order(entity_ids),
        "relations": _in_id_order(relation_ids),
        "declaration": Declaration.of_factory(stored.training).as_data(),
        "notes": stored.notes,
    }
    if isinstance(stored.model, RankedModel):
        index["evidence"] = stored.model.ranker.description | {
            "attributes_as_links": not stored.model.knows_attributes,
            "predict_with_sigmoid": stored.model.predict_with_sigmoid,
        }
    # The round trip turns numpy's numbers into Python's, and gives the data the checksum that it has when it is read.
    try:
        return json.loads(json.dumps(index, default=lambda number: number.item()))
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The model's arguments must be plain data, with classes given by name: {embedding.arguments}."
        ) from error


def _weights_of(model: Model) -> Tensors:
    state = embedding_of(model).state_dict()
    if isinstance(model, RankedModel):
        state |= model.ranker.state_dict(prefix=_RANKER)
    # The aids and a regularizer belong to training.
    state.pop(PROGRESS_KEY, None)
    weights = {name: tensor.cpu().contiguous() for name, tensor in state.items() if ".regularizer." not in name}
    extremes = [torch.stack(tensor.aminmax()) for tensor in weights.values() if tensor.numel()]
    if not all(own.isfinite().all() for own in extremes):
        raise InputError("The model's weights hold NaN or infinity, so it was not saved. Lower the learning rate.")
    return weights


def _shared_words(training: CoreTriplesFactory) -> tuple[list[list[str]], Tensor]:
    """Return the vocabulary's (column, word) pairs, and ``(w, 2)`` rows of an entity and a place in it.

    A word that has become rare through retractions could give a row's text away. Its place stays, and is blank.
    """
    traits = Declaration.of_factory(training).traits
    entity_ids, _ = label_maps(training)
    holders = ids_of(traits.words["head"], entity_ids)
    rows = np.column_stack([holders, traits.words["word"]])
    rows = rows[holders >= 0]
    places = rows[:, 1]
    is_shared = np.bincount(places, minlength=len(traits.vocabulary)) >= MIN_ROWS
    vocabulary = [
        [column, word if shared else ""] for (column, word), shared in zip(traits.vocabulary, is_shared, strict=True)
    ]
    return vocabulary, torch.tensor(rows[is_shared[places]], dtype=torch.int32).contiguous()


def _exact_numbers(stored: Stored) -> Tensors:
    """Return the numbers of the facts that the model still has."""
    facts = stored.training.mapped_triples
    if stored.held_out is not None:
        facts = torch.cat([facts, stored.held_out])
    numbered, numbers = numbered_facts(stored.training, facts.numpy())
    return {_NUMBERED_FACTS: torch.tensor(numbered).contiguous(), _NUMBERS: torch.tensor(numbers).contiguous()}


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Stored:
    """Read a folder that :func:`save` wrote, in this release or an earlier one."""
    folder = pathlib.Path(path).expanduser()
    with naming_damage(folder):
        index, tensors = read_folder(folder)
        training = _pop_training(index, tensors)
        held_out = tensors.pop(_HELD_OUT_FACTS).clone() if _HELD_OUT_FACTS in tensors else None
        with seeded(0):  # Making a model draws its first weights.
            if index["version"] == 1:
                model = _make_version_1(index, tensors, training)
                notes = upgraded_notes(index["notes"], graph_of(model, training))
            else:
                model = _make_model(index, tensors, training)
                notes = index["notes"]
    return Stored(model.to(device), training, notes, held_out)


def _pop_training(index: Index, tensors: Tensors) -> CoreTriplesFactory:
    """Take the training facts and the traits out of the tensors."""
    entity_ids = {label: place for place, label in enumerate(index["entities"])}
    relation_ids = {label: place for place, label in enumerate(index["relations"])}
    declaration = Declaration(**index["declaration"], traits=_pop_traits(index, tensors))
    facts = tensors.pop(_TRAINING_FACTS).clone()
    metadata = {ATTRIBUTES_KEY: declaration}
    return VerbatimTriplesFactory(facts, entity_ids, relation_ids, index["inverse_triples"], metadata)


def _pop_traits(index: Index, tensors: Tensors) -> Traits:
    if "vocabulary" not in index:  # Version 1 had no traits.
        return Traits()
    entity_labels = np.array(index["entities"], dtype=object)
    relation_labels = np.array(index["relations"], dtype=object)
    holders, places = tensors.pop(_WORDS).numpy().T
    words = pd.DataFrame({"head": entity_labels[holders], "word": places})
    heads, relations, tails = tensors.pop(_NUMBERED_FACTS).numpy().T
    numbers = pd.DataFrame(
        {
            "head": entity_labels[heads],
            "relation": relation_labels[relations],
            "tail": entity_labels[tails],
            "number": tensors.pop(_NUMBERS).numpy().copy(),
        }
    )
    vocabulary = [(column, word) for column, word in index["vocabulary"]]
    return Traits(vocabulary, words.astype(WORD_COLUMNS), numbers.astype(NUMBER_COLUMNS))


def _make_model(index: Index, weights: Tensors, training: CoreTriplesFactory) -> Model:
    ranker_state = pop_prefixed(weights, _RANKER)
    rule_counts = pop_prefixed(weights, _RULES)
    embedding = _make_embedding(index["model"], index["arguments"], weights, training)
    evidence = index.get("evidence")
    if not evidence:
        return embedding
    graph = embedding.graph if evidence["attributes_as_links"] else graph_of(embedding, training)
    graph.saved_counts = {name: counts.clone() for name, counts in rule_counts.items()}
    ranker = Ranker.from_description(Knowledge(graph, embedding), evidence)
    ranker.load_state_dict(ranker_state)
    return RankedModel(ranker, predict_with_sigmoid=evidence["predict_with_sigmoid"])


def _make_version_1(index: Index, weights: Tensors, training: CoreTriplesFactory) -> Model:
    old = Version1.of(index["arguments"], weights)
    embedding = _make_embedding(index["model"], old.arguments, old.state, training)
    return old.with_additions(embedding)


def _make_embedding(name: str, arguments: dict[str, Any], state: Tensors, training: CoreTriplesFactory) -> QueryModel:
    if name not in _MODELS:
        raise ValueError(f"{name} is none of the plugin's models")
    # The arguments of training can name classes that download or read files.
    if strange := set(arguments) - _MODELS[name].argument_names():
        raise ValueError(f"its arguments {sorted(strange)} are none of the model's")
    embedding = remake(_MODELS[name], arguments, training)
    embedding.load_state_dict(state)
    return embedding


def remake(model_class: type[QueryModel], arguments: dict[str, Any], training: CoreTriplesFactory) -> QueryModel:
    """Make a model whose weights are about to be replaced, and leave the user's random numbers alone."""
    with torch.random.fork_rng(devices=[]):
        return model_class(triples_factory=training, random_seed=NoRandomSeedNecessary, **arguments)
