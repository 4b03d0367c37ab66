"""Text files, which may be compressed, and in any encoding."""

import bz2
import codecs
import dataclasses
import gzip
import io
import lzma
import pathlib
import re
from collections.abc import Callable
from typing import Any

import webencodings

from ...errors import InputError
from ..paths import naming_faults
from ..sheets import MAX_BYTES, check_size

LINE_BREAK = re.compile(r"\r\n|\r|\n")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_BYTES_AT_ONCE = 2**24


def _read_bytes(path: pathlib.Path) -> bytes:
    """Return a file's content, unpacked if it is compressed. One past the limit on size is refused."""
    content = io.BytesIO()
    opener = _OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rb") as file:
        if path.is_file():  # To skip ahead takes no memory. A pipe cannot, and is counted as it comes.
            check_size(path, file.seek(MAX_BYTES) + len(file.read(1)))
            file.seek(0)
        while piece := file.read(_BYTES_AT_ONCE):
            check_size(path, content.tell() + len(piece))
            content.write(piece)
    return content.getvalue()


@dataclasses.dataclass(frozen=True)
class TextFile:
    """A file's text, and how it was saved."""

    name: str
    text: str
    encoding: webencodings.Encoding
    byte_order_mark: bytes

    @classmethod
    def read(cls, path: pathlib.Path, encoding: str) -> TextFile:
        """Read a file. A byte-order mark overrules ``encoding``."""
        with naming_faults(path):
            named = webencodings.Encoding(encoding, codecs.lookup(encoding))  # Python knows more names than the web.
            content = _read_bytes(path)
            text, used = webencodings.decode(content, named, errors="strict")
        if "\0" in text:
            raise InputError(f"{path} is not text in {encoding}. Save it as UTF-8, or name its encoding.")
        byte_order_mark = next(filter(content.startswith, _BYTE_ORDER_MARKS), b"")
        return cls(str(path), text, used, byte_order_mark)

    @property
    def line_end(self) -> str:
        """What its first line ends with."""
        first = LINE_BREAK.search(self.text)
        return first[0] if first else "\n"

    def encode(self, text: str) -> bytes:
        """Return another text as this file would hold it."""
        try:
            content = webencodings.encode(text, self.encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.name} is in {self.encoding.name}, which cannot hold {text[error.start : error.end]!r}, "
                "a part of a value to fill in. Save the table as UTF-8, and fill that."
            ) from error
        # utf-8-sig and utf-16 write a byte-order mark, whether the file had one or not.
        added_by_codec = webencodings.encode("", self.encoding)
        return self.byte_order_mark + content.removeprefix(added_by_codec)
