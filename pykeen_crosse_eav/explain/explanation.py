"""An explanation in all its forms."""

import os
import pathlib

from ..errors import InputError
from ..io.files import check_free, write_atomically
from .picture import draw, page
from .reasoning import Reasoning


class Explanation(Reasoning):
    """Why a fact has its score, as words, data or a picture."""

    def to_svg(self) -> str:
        """Draw the parts as bars, and the paths beside them."""
        return draw(self)

    def to_html(self) -> str:
        """Return a page that needs no other file, with the picture and the sentences."""
        return page(self)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a file in the form that its suffix names: html, svg, json or txt."""
        file = pathlib.Path(path).expanduser()
        forms = {".html": self.to_html, ".svg": self.to_svg, ".json": self.to_json, ".txt": self.__str__}
        if file.suffix.lower() not in forms:
            raise InputError(f"An explanation is saved as {', '.join(forms)}, and {file} is none of them.")
        with write_atomically(check_free(file, overwrite)) as draft:
            draft.write_text(forms[file.suffix.lower()](), encoding="utf-8")
