"""FB24k, the benchmark of KR-EAR and KGE-EAV."""

import dataclasses
import pathlib
import zipfile
import zlib
from collections.abc import Mapping

from docdata import parse_docdata
from pykeen.constants import PYKEEN_DATASETS
from pystow.utils import HexDigestError, download, get_hash_hexdigest

from ..errors import InputError, require_numbers
from ..graph.splitting import hold_out
from ..io.display_names import read_names
from ..io.files import write_atomically
from ..io.layouts import Layout, read_layout
from ..io.paths import Source
from .factories import EAVDataset
from .triples import distinct_triples

URL = "https://raw.githubusercontent.com/thunlp/KR-EAR/6782cf13d01562c856076965756658b74540b717/data.zip"
SHA256 = "ac37b6331d433885d3c910e7b04b7db2df93141e89bda5d32c74d41b7c0778be"
#: A server that is silent for so many seconds is given up.
_TIMEOUT = 30
_ADVICE = "Get the archive another way, and pass it as dataset_kwargs={'path': ...}."


def _download() -> pathlib.Path:
    """Return the path of the authors' archive. Only a copy with the right checksum is kept or used."""
    cached = PYKEEN_DATASETS / "fb24k" / "data.zip"
    if cached.is_file() and get_hash_hexdigest(cached, "sha256") == SHA256:
        return cached
    cached.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(cached) as draft:
        try:
            checksums = {"sha256": SHA256}
            download(URL, draft, hexdigests=checksums, backend="requests", timeout=_TIMEOUT, progress_bar=False)
        except HexDigestError as error:
            raise InputError(f"The download from {URL} is corrupt: its SHA-256 is not {SHA256}. {_ADVICE}") from error
        except Exception as error:  # pystow wraps a failed request, but not a connection that breaks off.
            cause = error.__cause__ or error
            raise InputError(f"FB24k could not be downloaded from {URL}: {cause}. {_ADVICE}") from error
    return cached


def _read_archive(path: pathlib.Path) -> Layout:
    """Read the authors' archive, or its unpacked folder."""
    if not path.exists():
        raise InputError(f"FB24k: there is no file or folder {path}.")
    try:
        layout = read_layout(path if path.is_dir() else zipfile.Path(path))
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        raise InputError(f"FB24k: {path} is corrupt, or is not KR-EAR's data ({error}).") from error
    if layout is None or not layout.declaration.domains:
        raise InputError(f"FB24k: {path} has no train-rel.txt, so it is not KR-EAR's data.")
    return layout


@parse_docdata
class FB24k(EAVDataset):
    """The Freebase sample of Lin, Liu and Sun, with 673 kinds of link and 314 attributes.

    The test part is the authors', whole. They have no validation part, so one is taken out of training. The
    archive is downloaded once, into PyKEEN's folder of datasets, and its checksum is checked.

    >>> dataset = eav.FB24k()  # doctest: +SKIP
    >>> dataset.testing.num_triples  # doctest: +SKIP
    21067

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
        :param create_inverse_triples: whether PyKEEN trains on the inverse of each relation too.
        :param names: display names for the Freebase ids: a mapping, or two columns of ids and names.
        :raises InputError: if the archive cannot be downloaded or is not the authors'.
        """
        require_numbers(below=1, validation_share=validation_share)
        archive = _download() if path is None else pathlib.Path(path).expanduser()
        entities, relations, (known, _, testing), declaration = _read_archive(archive)
        if names is not None:
            declaration = dataclasses.replace(declaration, names=read_names(names, [*entities, *relations]))
        num_validation = round(validation_share * len(known))
        training, validation = hold_out(distinct_triples(known), [num_validation], seed)
        super().__init__(entities, relations, (training, validation, testing), declaration, create_inverse_triples)
