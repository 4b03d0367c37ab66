"""An explanation in all its forms."""

import os
import pathlib

from ..errors import InputError
from ..io.files import check_free, write_atomically
from .picture import draw, page
from .reasoning import Reasoning


class Explanation(Reasoning):
    """Why a fact has its score, as words, data or a picture. :meth:`Predictor.explain` makes one.

    Printed, it is a line for each part. A notebook shows its picture.

    :param fact: the head, the relation and the tail, by label.
    :param known: whether the model was trained on the fact. It is never its own evidence.
    :param asked: which part of the fact was the question: ``"head"``, ``"relation"`` or ``"tail"``.
    :param score: that of the prediction.
    :param probability: that of the prediction.
    :param parts: the reasons, from the strongest for the fact to the strongest against it, and then the rest and the
        baseline. Each has a ``weight``, a ``kind``, a ``text`` and its ``facts``. The weights sum to the score.
    :param runner_up: the explanation of the best other answer that is not known, or None.
    :param contrast: one sentence on what sets the fact and its runner-up apart.
    :param verdict: for a doubt or a blank, what was decided.
    :param paths: known facts that join the head and the tail, whatever the model makes of them.
    :param clues: the head's other values whose holders have this one more often than usual.
    :param base_rate: how many of the relation's other heads have this tail.
    :param confidence: sums up the paths, the clues and the base rate, from 0 to 1. It is no probability.
    :param cut: whether the search stopped at its bound, so that paths may be missing.
    :param names: each fact that is named, in display names.

    >>> why = predictor.explain(*dataset.testing.triples[0])
    >>> [part.kind for part in why.parts[-2:]]
    ['rest', 'baseline']
    >>> abs(sum(part.weight for part in why.parts) - why.score) < 1e-6
    True
    """

    def to_svg(self) -> str:
        """Return an SVG picture of the parts as bars, with the paths beside them.

        >>> predictor.explain(*dataset.testing.triples[0]).to_svg()
        '<svg ...'
        """
        return draw(self)

    def to_html(self) -> str:
        """Return a page that needs no other file, with the picture and the sentences.

        >>> "<svg" in predictor.explain(*dataset.testing.triples[0]).to_html()
        True
        """
        return page(self)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the explanation to a file.

        :param path: its suffix names the form: html, svg, json or txt.
        :param overwrite: replace the file if it exists.

        >>> predictor.explain(*dataset.testing.triples[0]).save("explanation.html", overwrite=True)
        """
        file = pathlib.Path(path).expanduser()
        forms = {".html": self.to_html, ".svg": self.to_svg, ".json": self.to_json, ".txt": self.__str__}
        if (form := forms.get(file.suffix.lower())) is None:
            raise InputError(f"An explanation is saved as {', '.join(forms)}, and {file} is none of them.")
        with write_atomically(check_free(file, overwrite)) as draft:
            draft.write_text(form(), encoding="utf-8")
