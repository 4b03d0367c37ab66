"""The saved form of a predictor: a folder with one JSON file and one safetensors file, and no pickle."""

import contextlib
import hashlib
import json
import os
import pathlib
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import filelock
import numpy as np
import pandas as pd
import safetensors.torch
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary

from .datasets.factories import VerbatimTriplesFactory
from .declaration import ATTRIBUTES_KEY, Declaration
from .errors import InputError
from .evidence.source import Knowledge
from .graph.schema import label_maps
from .graph.traits import ids_of, numbered_facts
from .io.files import draft_of, remove_drafts, write_atomically
from .migration import Version1
from .models.base import QueryModel
from .models.crosse import FastCrossE
from .models.eav import KGEEAV, KREAR
from .randomness import seeded
from .ranking.assembly import graph_of
from .ranking.model import RankedModel, embedding_of
from .ranking.ranker import Ranker
from .ranking.scoring import single_valued
from .traits import MIN_ROWS, NUMBER_COLUMNS, WORD_COLUMNS, Traits

FORMAT = "pykeen-crosse-eav"
VERSION = 2
INDEX = "model.json"
_TENSORS = re.compile(r"tensors-[0-9a-f]{16}\.safetensors")
_WRITTEN = rf"(?:{_TENSORS.pattern}|{re.escape(INDEX)})"
_FACTS = "training_facts"
_HELD_OUT = "held_out_facts"
#: Each entity with each of its words, and the facts that stand for exact numbers, with those.
_WORDS, _NUMBERED, _NUMBERS = "traits.words", "traits.facts", "traits.numbers"
#: The prefix of the evidence's tensors.
_RANKER = "ranker."
_MODELS = {model.__name__: model for model in (FastCrossE, KGEEAV, KREAR)}
_SIGNS_OF_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    safetensors.SafetensorError,
)


class Stored(NamedTuple):
    """A model, its training facts with their labels, JSON data about it, and the facts that were held out, if known."""

    model: Model
    training: CoreTriplesFactory
    notes: dict[str, Any]
    held_out: torch.Tensor | None


def _digest(index: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(index, sort_keys=True).encode()).hexdigest()


def _file_digest(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_destination(folder: pathlib.Path, overwrite: bool) -> None:
    """Refuse to save where anything would be lost unasked, or where nothing can be written."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if existing.is_dir() and not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"The model cannot be saved to {folder}: the folder {existing} is read-only.")
    if not existing.is_dir() and not folder.exists():
        raise InputError(f"The model cannot be saved to {folder}: {existing} is a file.")
    # A save that was killed may have left tensors or drafts in a folder that was empty.
    remains = re.compile(rf"{_TENSORS.pattern}|\.{_WRITTEN}\.\w+")
    if folder.exists() and not (folder.is_dir() and all(remains.fullmatch(file.name) for file in folder.iterdir())):
        if not (folder / INDEX).is_file():
            raise InputError(f"{folder} exists and is no saved model. Choose a new or empty folder.")
        if not overwrite:
            raise InputError(f"{folder} already holds a model. Choose another folder, or ask to overwrite it.")


def _describe(stored: Stored) -> dict[str, Any]:
    model = embedding_of(stored.model)
    training = stored.training
    if not isinstance(model, QueryModel):
        raise InputError(
            f"Only this plugin's models can be saved so. For {type(model).__name__}, use save_to_directory."
        )
    entities, relations = (
        [label for label, _ in sorted(ids.items(), key=lambda item: item[1])] for ids in label_maps(training)
    )
    index = {
        "format": FORMAT,
        "version": VERSION,
        "model": type(model).__name__,
        "arguments": model.arguments,
        "inverse_triples": training.create_inverse_triples,
        "entities": entities,
        "relations": relations,
        "declaration": Declaration.of_factory(training).as_data(),
        "notes": stored.notes,
    }
    if isinstance(stored.model, RankedModel):
        index["evidence"] = stored.model.ranker.description | {
            "attributes_as_links": not stored.model.knows_attributes,
            "predict_with_sigmoid": stored.model.predict_with_sigmoid,
        }
    try:
        return json.loads(json.dumps(index, default=lambda number: number.item()))
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The model's arguments must be plain data, with classes given by name: {model.arguments}."
        ) from error


def _saved_traits(stored: Stored) -> tuple[list[list[str]], dict[str, torch.Tensor]]:
    """Return the vocabulary and the tensors, without the numbers of facts that are gone, or words that are rare now."""
    training = stored.training
    traits = Declaration.of_factory(training).traits
    words = np.column_stack([ids_of(traits.words["head"], label_maps(training)[0]), traits.words["word"]])
    words = words[words[:, 0] >= 0]
    is_shared = np.bincount(words[:, 1], minlength=len(traits.vocabulary)) >= MIN_ROWS
    vocabulary = [
        [column, word * bool(kept)] for (column, word), kept in zip(traits.vocabulary, is_shared, strict=True)
    ]
    facts = torch.cat([part for part in (training.mapped_triples, stored.held_out) if part is not None])
    numbered, numbers = numbered_facts(training, facts.numpy())
    arrays = {_WORDS: words[is_shared[words[:, 1]]].astype(np.int32), _NUMBERED: numbered, _NUMBERS: numbers}
    return vocabulary, {name: torch.tensor(array).contiguous() for name, array in arrays.items()}


def _read_traits(index: dict[str, Any], tensors: dict[str, torch.Tensor]) -> Traits:
    """Take the traits out of the tensors."""
    if "vocabulary" not in index:
        return Traits()
    entities, relations = (np.array(index[kind], dtype=object) for kind in ("entities", "relations"))
    holders, places = tensors.pop(_WORDS).numpy().T
    heads, columns, tails = tensors.pop(_NUMBERED).numpy().T
    words = pd.DataFrame({"head": entities[holders], "word": places})
    numbers = pd.DataFrame({"head": entities[heads], "relation": relations[columns], "tail": entities[tails]})
    numbers["number"] = tensors.pop(_NUMBERS).numpy().copy()
    vocabulary = [(column, word) for column, word in index["vocabulary"]]
    return Traits(vocabulary, words.astype(WORD_COLUMNS), numbers.astype(NUMBER_COLUMNS))


def _write(folder: pathlib.Path, index: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
    """The index names the tensors' file, which is new. So replacing the index switches from one model to the other."""
    file = folder / f"tensors-{uuid.uuid4().hex[:16]}.safetensors"
    try:
        with write_atomically(file) as draft:
            draft.write_bytes(safetensors.torch.save(tensors))
        index |= {"tensors": file.name, "tensors_sha256": _file_digest(file)}
        with write_atomically(folder / INDEX) as draft:
            draft.write_text(json.dumps(index | {"sha256": _digest(index)}), encoding="utf-8")
    except OSError:
        file.unlink(missing_ok=True)
        raise
    for old in folder.iterdir():
        if old != file and _TENSORS.fullmatch(old.name):
            old.unlink()
    remove_drafts(folder, _WRITTEN)


def _turn_to_write(folder: pathlib.Path) -> filelock.BaseFileLock:
    """Return the lock that a user's processes and threads take turns by. It ends with its process."""
    name = hashlib.sha256(f"{pathlib.Path.home()}|{folder.resolve()}".encode(errors="surrogateescape")).hexdigest()
    return filelock.FileLock(pathlib.Path(tempfile.gettempdir(), f"{FORMAT}-{name[:32]}.lock"))


def save(stored: Stored, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write the folder. Whenever this is interrupted, the folder is as it was or is whole."""
    folder = pathlib.Path(path).expanduser()
    index = _describe(stored)
    state = embedding_of(stored.model).state_dict()
    if isinstance(stored.model, RankedModel):
        state |= stored.model.ranker.state_dict(prefix=_RANKER)
    # A regularizer belongs to training, and a loaded model has none.
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items() if ".regularizer." not in name}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError("The model's weights hold NaN or infinity, so it was not saved. Lower the learning rate.")
    tensors[_FACTS] = stored.training.mapped_triples.contiguous()
    if stored.held_out is not None:
        tensors[_HELD_OUT] = stored.held_out.contiguous()
    index["vocabulary"], of_traits = _saved_traits(stored)
    tensors |= of_traits
    with _turn_to_write(folder):
        check_destination(folder, overwrite)
        (_write if folder.exists() else _write_new)(folder, index, tensors)


def _write_new(folder: pathlib.Path, index: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
    draft = draft_of(folder)
    try:
        draft.mkdir(parents=True)
        _write(draft, index, tensors)
        draft.rename(folder)
        remove_drafts(folder.parent, re.escape(folder.name))
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _read_index(folder: pathlib.Path) -> dict[str, Any]:
    if not (folder / INDEX).is_file():
        raise InputError(f"{folder} is no saved model: it has no {INDEX}.")
    index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
    if index["format"] != FORMAT:
        raise InputError(f"{folder} is no model of {FORMAT}.")
    if index["version"] > VERSION:
        raise InputError(
            f"{folder} has the newer format version {index['version']}, and this is {VERSION}. Upgrade {FORMAT}."
        )
    if index.pop("sha256") != _digest(index):
        raise ValueError(f"{INDEX} does not match its checksum")
    if not _TENSORS.fullmatch(index["tensors"]) or _file_digest(folder / index["tensors"]) != index["tensors_sha256"]:
        raise ValueError(f"{index['tensors']} does not match its checksum")
    return index


@contextlib.contextmanager
def naming_damage(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Turn what goes wrong in making sense of a saved model into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(f"The model in {folder} is damaged: {error}.") from error


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Stored:
    """Read a folder that :func:`save` wrote."""
    folder = pathlib.Path(path).expanduser()
    with naming_damage(folder):
        index = _read_index(folder)
        tensors = safetensors.torch.load_file(folder / index["tensors"])
        entities, relations = ({label: i for i, label in enumerate(index[kind])} for kind in ("entities", "relations"))
        metadata = {ATTRIBUTES_KEY: Declaration(**index["declaration"], traits=_read_traits(index, tensors))}
        facts = tensors.pop(_FACTS).clone()
        training = VerbatimTriplesFactory(facts, entities, relations, index["inverse_triples"], metadata)
        held_out = tensors.pop(_HELD_OUT).clone() if _HELD_OUT in tensors else None
        with seeded(0):  # Making a model draws its first weights.
            model, notes = (_open_version_1 if index["version"] == 1 else _open)(index, tensors, training)
    return Stored(model.to(device), training, notes, held_out)


def _embedding(name: str, arguments: dict[str, Any], state: dict[str, Any], training: CoreTriplesFactory) -> QueryModel:
    if name not in _MODELS:
        raise ValueError(f"{name} is none of the plugin's models")
    # The arguments of training can name classes that download or read files.
    if strange := set(arguments) - _MODELS[name].argument_names():
        raise ValueError(f"its arguments {sorted(strange)} are none of the model's")
    model = remake(_MODELS[name], arguments, training)
    model.load_state_dict(state)
    return model


def _open(index: dict[str, Any], tensors: dict[str, Any], training: CoreTriplesFactory) -> tuple[Model, dict[str, Any]]:
    of_ranker = {name.removeprefix(_RANKER): tensors.pop(name) for name in list(tensors) if name.startswith(_RANKER)}
    embedding = _embedding(index["model"], index["arguments"], tensors, training)
    if not (evidence := index.get("evidence")):
        return embedding, index["notes"]
    graph = embedding.graph if evidence["attributes_as_links"] else graph_of(embedding, training)
    ranker = Ranker.from_description(Knowledge(graph, embedding), evidence)
    ranker.load_state_dict(of_ranker)
    return RankedModel(ranker, predict_with_sigmoid=evidence["predict_with_sigmoid"]), index["notes"]


def _open_version_1(
    index: dict[str, Any], tensors: dict[str, Any], training: CoreTriplesFactory
) -> tuple[Model, dict[str, Any]]:
    old = Version1.of(index["arguments"], tensors)
    model = old.with_additions(_embedding(index["model"], old.arguments, old.state, training))
    calibration = {"curves": index["notes"]["calibration"], "single": single_valued(graph_of(model, training), 0)}
    return model, {"calibration": calibration, "metrics": index["notes"]["metrics"]}


def remake(model_class: type[QueryModel], arguments: dict[str, Any], training: CoreTriplesFactory) -> QueryModel:
    """Make a model whose weights are about to be replaced, and leave the user's random numbers alone."""
    with torch.random.fork_rng(devices=[]):
        return model_class(triples_factory=training, random_seed=NoRandomSeedNecessary, **arguments)
