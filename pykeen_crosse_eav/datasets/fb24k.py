"""FB24k, the benchmark of KR-EAR and KGE-EAV."""

import dataclasses
import hashlib
import pathlib
import zipfile
import zlib
from collections.abc import Mapping

import numpy as np
import requests
from docdata import parse_docdata
from pykeen.constants import PYKEEN_DATASETS

from ..errors import InputError, require_numbers
from ..graph.splitting import hold_out
from ..io.files import write_atomically
from ..io.layouts import read_layout
from ..io.sheets import Source, read_names
from .factories import EAVDataset

URL = "https://raw.githubusercontent.com/thunlp/KR-EAR/6782cf13d01562c856076965756658b74540b717/data.zip"
SHA256 = "ac37b6331d433885d3c910e7b04b7db2df93141e89bda5d32c74d41b7c0778be"


def _download() -> pathlib.Path:
    """Return the path of the authors' archive. Only a copy with the right checksum is kept or used."""
    cached = PYKEEN_DATASETS / "fb24k" / "data.zip"
    if cached.is_file() and hashlib.sha256(cached.read_bytes()).hexdigest() == SHA256:
        return cached
    advice = "Get the archive another way, and pass it as dataset_kwargs={'path': ...}."
    try:
        response = requests.get(URL, timeout=30)
        response.raise_for_status()
    except requests.RequestException as error:
        raise InputError(f"FB24k could not be downloaded from {URL}: {error}. {advice}") from error
    if (digest := hashlib.sha256(response.content).hexdigest()) != SHA256:
        raise InputError(f"The download from {URL} is corrupt: its SHA-256 is {digest}, not {SHA256}. {advice}")
    cached.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(cached) as draft:
        draft.write_bytes(response.content)
    return cached


@parse_docdata
class FB24k(EAVDataset):
    """The Freebase sample of Lin, Liu and Sun, with 673 kinds of link and 314 attributes.

    The test part is the authors', whole. They have no validation part, so one is taken out of training.

    ---
    name: FB24k
    statistics:
        entities: 23927
        relations: 987
        training: 394443
        testing: 21067
        validation: 8050
        triples: 423560
    citation:
        author: Lin
        year: 2016
        github: thunlp/KR-EAR
    """

    def __init__(
        self,
        path: str | pathlib.Path | None = None,
        validation_share: float = 0.02,
        seed: int = 0,
        create_inverse_triples: bool = False,
        names: Source | Mapping[str, str] | None = None,
    ) -> None:
        """Load the dataset.

        :param path: the authors' ``data.zip`` or its unpacked folder. None downloads it.
        :param validation_share: how much of the authors' training part is held out. With 0 there is no validation part.
        :param seed: chooses the validation facts.
        :param names: display names for the Freebase ids: a mapping, or two columns of ids and names.
        """
        require_numbers(below=1, validation_share=validation_share)
        local = None if path is None else pathlib.Path(path).expanduser()
        if local is not None and not local.exists():
            raise InputError(f"FB24k: there is no file or folder {local}.")
        try:
            root = local if local is not None and local.is_dir() else zipfile.Path(local or _download())
            layout = read_layout(root)
        except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
            raise InputError(f"FB24k: {local} is corrupt, or is not KR-EAR's data ({error}).") from error
        if layout is None or not layout.declaration.domains:
            raise InputError(f"FB24k: {local} has no train-rel.txt, so it is not KR-EAR's data.")
        entities, relations, (known, _, testing), declaration = layout
        if names is not None:
            declaration = dataclasses.replace(declaration, names=read_names(names, [*entities, *relations]))
        training, validation = hold_out(np.unique(known, axis=0), [round(validation_share * len(known))], seed)
        super().__init__(entities, relations, (training, validation, testing), declaration, create_inverse_triples)
