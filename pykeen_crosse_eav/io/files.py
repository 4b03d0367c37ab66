"""Write files so that a kill or a full disk leaves the old one whole."""

import contextlib
import os
import pathlib
import re
import shutil
import uuid
from collections.abc import Iterator

from ..errors import InputError


def check_free(path: pathlib.Path, overwrite: bool) -> pathlib.Path:
    """Return a path that a file may be written to, or refuse it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or ask to overwrite it.")
    return path


def draft_of(path: pathlib.Path) -> pathlib.Path:
    """Return a new hidden name beside a path."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}")


def remove_drafts(folder: pathlib.Path, name: str) -> None:
    """Delete what killed processes left of the files or folders whose names match a pattern."""
    for draft in folder.iterdir():
        if re.fullmatch(rf"\.{name}\.[0-9a-f]{{32}}", draft.name):
            if draft.is_dir():
                shutil.rmtree(draft)
            else:
                draft.unlink(missing_ok=True)


@contextlib.contextmanager
def write_atomically(path: pathlib.Path) -> Iterator[pathlib.Path]:
    """Yield a path to write to. It takes the place of ``path`` once the block has ended without an error."""
    draft = draft_of(path)
    try:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
