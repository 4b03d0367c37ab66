"""Write and read a model's two files, so that no kill, full disk or second writer leaves half a model.

The *index* is the JSON file. It names the file of tensors, and holds the checksums of both.
"""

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
from typing import Any

import filelock
import safetensors.torch
from torch import Tensor

from ..errors import InputError
from ..io.files import draft_of, remove_drafts, write_atomically

type Index = dict[str, Any]
type Tensors = dict[str, Tensor]

FORMAT = "pykeen-crosse-eav"
VERSION = 2
_INDEX_FILE = "model.json"
_TENSORS_FILE = re.compile(r"tensors-[0-9a-f]{16}\.safetensors")
_EITHER_FILE = rf"(?:{_TENSORS_FILE.pattern}|{re.escape(_INDEX_FILE)})"
#: What a killed save may have left in a folder that was empty: its tensors, or a draft of either file.
_LEFTOVER = re.compile(rf"{_TENSORS_FILE.pattern}|\.{_EITHER_FILE}\.\w+")
#: What the code that reads a model raises when a field is missing, or has another type or size.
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


def index_digest(index: Index) -> str:
    """Return the checksum of an index that does not hold its own yet."""
    return hashlib.sha256(json.dumps(index, sort_keys=True).encode()).hexdigest()


def _file_digest(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_destination(folder: pathlib.Path, overwrite: bool) -> None:
    """Refuse to save where anything would be lost unasked, or where nothing can be written."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if nearest.is_dir() and not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"The model cannot be saved to {folder}: the folder {nearest} is read-only.")
    if not folder.exists():
        if not nearest.is_dir():
            raise InputError(f"The model cannot be saved to {folder}: {nearest} is a file.")
        return
    if folder.is_dir() and all(_LEFTOVER.fullmatch(file.name) for file in folder.iterdir()):
        return
    if not (folder / _INDEX_FILE).is_file():
        raise InputError(f"{folder} exists and is no saved model. Choose a new or empty folder.")
    if not overwrite:
        raise InputError(f"{folder} already holds a model. Choose another folder, or ask to overwrite it.")


def _lock_for(folder: pathlib.Path) -> filelock.BaseFileLock:
    """Return the lock by which one user's processes and threads take turns. It ends with its process."""
    user_and_folder = f"{pathlib.Path.home()}|{folder.resolve()}"
    name = hashlib.sha256(user_and_folder.encode(errors="surrogateescape")).hexdigest()[:32]
    return filelock.FileLock(pathlib.Path(tempfile.gettempdir(), f"{FORMAT}-{name}.lock"))


def _write_tensors(tensors: Tensors, file: pathlib.Path, scratch: pathlib.Path) -> None:
    """Write with no copy in memory. safetensors makes a private file of its own, which ``scratch`` takes in."""
    try:
        scratch.mkdir()
        safetensors.torch.save_file(tensors, scratch / "tensors")
        file.touch()
        shutil.copymode(file, scratch / "tensors")
        (scratch / "tensors").replace(file)
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write_into(folder: pathlib.Path, index: Index, tensors: Tensors) -> None:
    """Write the tensors under a new name. To replace the index then switches from one model to the other."""
    tensors_file = folder / f"tensors-{uuid.uuid4().hex[:16]}.safetensors"
    try:
        with write_atomically(tensors_file) as draft:
            _write_tensors(tensors, draft, draft_of(tensors_file))
        index = {"format": FORMAT, "version": VERSION} | index
        index["tensors"] = tensors_file.name
        index["tensors_sha256"] = _file_digest(tensors_file)
        index["sha256"] = index_digest(index)
        with write_atomically(folder / _INDEX_FILE) as draft:
            draft.write_text(json.dumps(index), encoding="utf-8")
    except OSError:
        tensors_file.unlink(missing_ok=True)
        raise
    for file in folder.iterdir():
        if file != tensors_file and _TENSORS_FILE.fullmatch(file.name):
            file.unlink()
    remove_drafts(folder, _EITHER_FILE)


def _write_new(folder: pathlib.Path, index: Index, tensors: Tensors) -> None:
    """Write a hidden folder, which gets its name once it is whole."""
    draft = draft_of(folder)
    try:
        draft.mkdir(parents=True)
        _write_into(draft, index, tensors)
        draft.rename(folder)
        remove_drafts(folder.parent, re.escape(folder.name))
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_folder(folder: pathlib.Path, index: Index, tensors: Tensors, overwrite: bool) -> None:
    """Write both files. Whenever this is interrupted, the folder is as it was or is whole."""
    with _lock_for(folder):
        check_destination(folder, overwrite)
        if folder.exists():
            _write_into(folder, index, tensors)
        else:
            _write_new(folder, index, tensors)


def read_folder(folder: pathlib.Path) -> tuple[Index, Tensors]:
    """Read both files, and check them. Call it under :func:`naming_damage`."""
    if not (folder / _INDEX_FILE).is_file():
        raise InputError(f"{folder} is no saved model: it has no {_INDEX_FILE}.")
    index = json.loads((folder / _INDEX_FILE).read_text(encoding="utf-8"))
    if index["format"] != FORMAT:
        raise InputError(f"{folder} is no model of {FORMAT}.")
    if index["version"] > VERSION:
        raise InputError(
            f"{folder} has the newer format version {index['version']}, and this is {VERSION}. Upgrade {FORMAT}."
        )
    checksum = index.pop("sha256")
    if checksum != index_digest(index):
        raise ValueError(f"{_INDEX_FILE} does not match its checksum")
    name = index["tensors"]
    # Any other name could lead out of the folder.
    if not _TENSORS_FILE.fullmatch(name) or _file_digest(folder / name) != index["tensors_sha256"]:
        raise ValueError(f"{name} does not match its checksum")
    return index, safetensors.torch.load_file(folder / name)


@contextlib.contextmanager
def naming_damage(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Turn what goes wrong in making sense of a saved model into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(f"The model in {folder} is damaged: {error}.") from error
