"""Prepare docstrings for the reference. Griffe reads Sphinx's fields, but neither its roles nor its examples."""

import re
from typing import Any

import griffe

_ROLE = re.compile(r":(?:attr|class|data|func|meth|mod):`~?([^`]+)`")
#: PyKEEN's own data about a model or a dataset ends its docstring.
_DOCDATA = re.compile(r"^---$.*", re.DOTALL | re.MULTILINE)
_FIRST_PROMPT = re.compile(r"^(?=>>> )", re.MULTILINE)


class AsMarkdown(griffe.Extension):
    """Shows a role as code, and a docstring's example as a block after its fields."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None:
            return
        text = _ROLE.sub(r"`\1`", _DOCDATA.sub("", obj.docstring.value))
        obj.docstring.value, *examples = _FIRST_PROMPT.split(text, maxsplit=1)
        for example in examples:
            obj.docstring.parsed.append(griffe.DocstringSectionText(f"```pycon\n{example.strip()}\n```"))
