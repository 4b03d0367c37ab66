"""Keep the libraries under the command from needing, or littering, the user's home folder."""

import contextlib
import os
import pathlib
import sys
import tempfile
from collections.abc import Iterator

#: A home folder that cannot take so many bytes counts as full.
_PROBE = 2**20
#: Where matplotlib keeps its list of fonts, which takes seconds to make.
_FONT_CACHES = (".cache/matplotlib", ".matplotlib")


def _has_room(folder: pathlib.Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_PROBE))
    except OSError:
        return False
    return True


def _variables_to_set() -> list[str]:
    """Return the variables that name the folders of those libraries which should not use their own."""
    home = pathlib.Path(os.path.expanduser("~"))
    # PyKEEN has pystow make data folders when it is imported, and no command keeps anything there.
    variables = {"pystow": "PYSTOW_HOME"}
    if not (_has_room(home) and any((home / cache).is_dir() for cache in _FONT_CACHES)):
        variables["matplotlib"] = "MPLCONFIGDIR"
    return [name for library, name in variables.items() if library not in sys.modules and name not in os.environ]


@contextlib.contextmanager
def spared_home() -> Iterator[None]:
    """Give the libraries a temporary folder, unless the user has named one."""
    names = _variables_to_set()
    with tempfile.TemporaryDirectory(prefix="crosse-eav-", ignore_cleanup_errors=True) as folder:
        os.environ.update({name: os.path.join(folder, name.lower()) for name in names})
        try:
            yield
        finally:
            for name in names:
                del os.environ[name]
