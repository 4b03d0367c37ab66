"""The docstrings of the public API: each argument is documented, and each example runs."""

import contextlib
import doctest
import inspect
import pathlib
import re
import runpy

import pytest

import pykeen_crosse_eav as eav

ROOT = pathlib.Path(__file__).parents[1]
DOCUMENTED = re.compile(r"^:(?:param|ivar) \**(\w+):", re.MULTILINE)


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith(eav.__name__)


def members_of(cls):
    """The public methods and properties that a class defines, but for overrides: their bases document those."""
    for name, member in vars(cls).items():
        is_override = any(hasattr(base, name) for base in cls.__bases__)
        is_code = inspect.isroutine(member) or isinstance(member, property)
        if is_code and not is_override and not name.startswith("_"):
            yield f"{cls.__name__}.{name}", getattr(cls, name)


EXPORTED = {name: getattr(eav, name) for name in eav.__all__ if callable(getattr(eav, name))}
MEMBERS = dict(member for cls in EXPORTED.values() if inspect.isclass(cls) for member in members_of(cls))
PUBLIC = EXPORTED | MEMBERS


def docstring_of(thing):
    if inspect.isclass(thing) and is_ours(thing.__init__):
        return f"{inspect.getdoc(thing)}\n\n{inspect.cleandoc(thing.__init__.__doc__ or '')}"
    return inspect.getdoc(thing) or ""


def arguments_of(thing):
    if inspect.isclass(thing) and not (is_ours(thing.__init__) or issubclass(thing, tuple)):
        return set()
    return set(inspect.signature(thing).parameters) - {"self"}


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if callable(thing)])
def test_each_argument_is_documented(name):
    docstring = docstring_of(PUBLIC[name])
    assert docstring
    assert arguments_of(PUBLIC[name]) - set(DOCUMENTED.findall(docstring)) == set()


def test_each_function_has_an_example():
    functions = {name: thing for name, thing in EXPORTED.items() if inspect.isfunction(thing)}
    methods = {name: thing for name, thing in members_of(eav.Predictor) if callable(thing)}
    assert [name for name, thing in (functions | methods).items() if ">>> " not in docstring_of(thing)] == []


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder with the manual's two files."""
    folder = tmp_path_factory.mktemp("desk")
    with contextlib.chdir(folder):
        runpy.run_path(ROOT / "examples" / "make_files.py")
    return folder


@pytest.fixture(scope="module")
def given_names():
    dataset = eav.People(200)
    return {"eav": eav, "dataset": dataset, "predictor": eav.fit(dataset, epochs=10)}


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>> " in docstring_of(thing)])
def test_an_example_runs(name, desk, given_names):
    example = doctest.DocTestParser().get_doctest(docstring_of(PUBLIC[name]), given_names, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    with contextlib.chdir(desk):
        outcome = runner.run(example, out=report.append)
    assert not outcome.failed, "".join(report)
