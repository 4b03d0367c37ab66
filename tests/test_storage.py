import contextlib
import json
import logging
import pathlib
import shutil

import optuna
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from helpers import QUIET, python, scramble
from hypothesis import given, settings
from hypothesis import strategies as st

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.cli import main
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.migration import upgraded_settings
from pykeen_crosse_eav.storage.folder import index_digest

VERSION_1 = pathlib.Path(__file__).parent / "fixtures" / "version-1"
VERSION_2 = VERSION_1.with_name("version-2")


@pytest.fixture
def folder(tmp_path):
    return pathlib.Path(shutil.copytree(VERSION_1 / "model", tmp_path / "model"))


def test_a_new_process_gives_the_same_answers_without_the_data(predictor, people, tmp_path):
    predictor.save(tmp_path / "model")
    assert sorted(file.suffix for file in (tmp_path / "model").iterdir()) == [".json", ".safetensors"]
    head, relation, tail = people.testing.triples[0].tolist()
    frames = "[frame.round(3).to_json() for frame in (p.complete(), p.predict(h, 'works_for'))]"
    answers = f"({frames}, str(p.explain(h, r, t)), p.metrics)"
    code = "import sys, pykeen_crosse_eav as eav; p = eav.load(sys.argv[1]); h, r, t = sys.argv[2:]\n"
    code += f"print(ascii({answers}))"
    assert python(code, tmp_path / "model", head, relation, tail) == ascii(
        eval(answers, {"p": predictor, "h": head, "r": relation, "t": tail})
    )


@settings(max_examples=10)
@given(
    st.sets(
        st.tuples(
            st.text(min_size=1, max_size=4), st.sampled_from(["r", "has"]), st.sampled_from(["007", "NA", "东京"])
        ),
        min_size=1,
    ),
    st.sampled_from(["TransE", "TransR", "CrossE", "Affine"]),
    st.booleans(),
)
def test_any_model_survives_the_round_trip(tmp_path_factory, facts, link, inverses):
    frame = pd.DataFrame(sorted(facts | {("a", "r", "b"), ("a", "has", "NA")}), columns=["head", "relation", "tail"])
    training = eav.read_dataset(frame, attributes=["has"], create_inverse_triples=inverses, quiet=True).training
    extras = {
        "attribute_correlations": True,
        "relation_correlations": True,
    }
    model = eav.KGEEAV(triples_factory=training, embedding_dim=4, link_interaction=link, random_seed=0, **extras)
    first = eav.Predictor(scramble(model), training)
    path = tmp_path_factory.mktemp("saved")
    first.save(path)
    state = torch.get_rng_state()
    second = eav.load(path)
    assert torch.equal(state, torch.get_rng_state())
    for query in (("a", "has"), ("a", "r"), ("a", None, "b")):
        pd.testing.assert_frame_equal(
            first.predict(*query, include_known=True), second.predict(*query, include_known=True)
        )


def test_version_1_opens_whole():
    predictor = eav.load(VERSION_1 / "model")
    expected = json.loads((VERSION_1 / "answers.json").read_text("utf-8"))
    for query, answers in expected:
        found = predictor.predict(*query, k=3, include_known=True)
        pd.testing.assert_frame_equal(found, pd.DataFrame(answers), check_dtype=False, atol=1e-3)
    assert predictor.metrics
    assert predictor.explain("p0", "age", 21).paths


@pytest.mark.parametrize("kind", ["default", "table", "fastcrosse", "transr-ac-cra", "default-ac-cra"])
def test_each_kind_of_version_1_model_answers_as_it_did(kind, tmp_path):
    expected = json.loads((VERSION_1 / kind / "answers.json").read_text("utf-8"))
    opened = eav.load(VERSION_1 / kind / "model")
    opened.save(tmp_path / "again")
    for predictor in (opened, eav.load(tmp_path / "again")):
        found = [(predictor.predict(*query, k=4, include_known=True), rows) for query, rows in expected["predict"]]
        for frame, rows in [*found, (predictor.complete(0.3).head(12), expected["complete"])]:
            pd.testing.assert_frame_equal(frame, pd.DataFrame(rows), check_dtype=False, atol=1e-4)
        pd.testing.assert_frame_equal(
            predictor.doubts(4), pd.DataFrame(expected["doubts"]), check_dtype=False, atol=1e-4
        )
        single = expected["single_valued"]
        assert {name: predictor.is_single_valued(name) for name in single} == single


def test_a_version_1_model_takes_facts_and_says_what_it_cannot_do():
    predictor = eav.load(VERSION_1 / "default-ac-cra" / "model")
    assert len(predictor.predict("Zoe", "language", facts=[("Zoe", "mother_tongue", "Greek")]))
    with pytest.raises(InputError, match="saved without its held-out facts"):
        predictor.refit()


def test_a_study_and_a_settings_file_of_version_1_go_on_working(tmp_path):
    folder = pathlib.Path(shutil.copytree(VERSION_1 / "tuning", tmp_path / "tuning"))
    settings = json.loads((folder / "best.json").read_text())
    settings["model_kwargs"] |= {"path_weight": 0.0, "learned_correlations": False}
    (folder / "best.json").write_text(json.dumps(settings))
    for command in ("tune --trials 1 --epochs 2 --storage study.db", "train --settings best.json -o tuned"):
        with contextlib.chdir(folder):
            done = CliRunner().invoke(main, [*command.split(), "--table", "table.csv"], catch_exceptions=False)
        logging.disable(logging.NOTSET)
        assert done.exit_code == 0, done.output
    assert len(optuna.load_study(study_name=None, storage=f"sqlite:///{folder / 'study.db'}").trials) == 3
    assert eav.load(folder / "tuned").model.arguments["scale"] == settings["model_kwargs"]["scale"]


def test_each_retired_argument_switches_its_own_sources():
    assert upgraded_settings({"scale": 2}, default=True) == ({"scale": 2}, True)
    assert upgraded_settings({"path_weight": 0, "learned_correlations": False}, default=True) == ({}, False)
    assert upgraded_settings({"path_weight": 3.0}, default=False) == ({}, ["paths", "loops"])
    _, evidence = upgraded_settings({"learned_correlations": False}, default=True)
    assert set(eav.SOURCES) - set(evidence) == {"value_network", "relation_network"}


def test_version_2_opens_whole():
    predictor = eav.load(VERSION_2 / "model")
    expected = json.loads((VERSION_2 / "answers.json").read_text("utf-8"))
    for query, answers in expected["predict"]:
        found = predictor.predict(*query, k=3, include_known=True)
        pd.testing.assert_frame_equal(found, pd.DataFrame(answers), check_dtype=False, atol=1e-3)
    filled = predictor.complete(precision=0.5, quiet=True)
    pd.testing.assert_frame_equal(filled, pd.DataFrame(expected["complete"]), check_dtype=False, atol=1e-3)
    assert list(map(list, predictor.decisions.all)) == expected["decisions"]
    assert predictor.refit().training.num_triples > predictor.training.num_triples


@given(st.data(), st.sampled_from([None, -1, 10**12, 0.5, "x", [], [[]], {}, {"x": None}]))
def test_a_saved_model_with_any_field_changed_opens_or_is_refused(tmp_path_factory, data, value):
    folder = pathlib.Path(shutil.copytree(VERSION_2 / "model", tmp_path_factory.mktemp("fuzzed") / "model"))
    holder = index = json.loads((folder / "model.json").read_text("utf-8"))
    while True:
        key = data.draw(
            st.sampled_from(sorted(set(holder) - {"sha256"}) if isinstance(holder, dict) else range(len(holder)))
        )
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 3))):
            break
        holder = holder[key]
    holder[key] = value
    edit(folder, **index)
    try:
        opened = eav.load(folder)
    except InputError as error:
        opened = error
    assert isinstance(opened, eav.Predictor) or str(opened)


def edit(folder, **changes):
    index = json.loads((folder / "model.json").read_text()) | changes
    del index["sha256"]
    (folder / "model.json").write_text(json.dumps(index | {"sha256": index_digest(index)}))


DAMAGE = {
    "newer format version 3": lambda folder: edit(folder, version=3),
    "no saved model": lambda folder: (folder / "model.json").unlink(),
    "damaged: Expecting": lambda folder: (folder / "model.json").write_text("{"),
    "model.json does not match": lambda f: (f / "model.json").write_text(
        (f / "model.json").read_text().replace("p1", "q1")
    ),
    "safetensors does not match": lambda folder: next(folder.glob("*.safetensors")).write_bytes(b"cut"),
    "damaged.*No such file": lambda folder: next(folder.glob("*.safetensors")).unlink(),
    "elsewhere does not match": lambda folder: edit(folder, tensors="../elsewhere"),
    "none of the plugin's models": lambda folder: edit(folder, model="NodePiece"),
    "damaged.*arguments": lambda folder: edit(folder, arguments={"entity_representations": "text"}),
    "GB of memory": lambda folder: edit(folder, arguments={"embedding_dim": 10**10}),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_newer_folder_gets_a_clear_error(folder, message):
    DAMAGE[message](folder)
    with pytest.raises(InputError, match=message):
        eav.load(folder)


def test_nothing_is_overwritten_unasked(predictor, folder, tmp_path):
    with pytest.raises(InputError, match="already holds a model"):
        predictor.save(folder)
    with pytest.raises(InputError, match="no saved model"):
        predictor.save(tmp_path, overwrite=True)
    (folder / "notes.txt").write_text("mine")
    predictor.save(folder, overwrite=True)
    assert eav.load(folder).attributes == predictor.attributes
    assert sorted(file.suffix for file in folder.iterdir()) == [".json", ".safetensors", ".txt"]


@pytest.mark.parametrize("method", ["touch", "write_text"])
@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_previous_model_whole(predictor, folder, tmp_path, monkeypatch, method, fault):
    before = eav.load(folder).predict("p0", "team")

    def half_written(self, *arguments, **options):
        with self.open("wb") as file:
            file.write(b"half")
        raise fault

    monkeypatch.setattr(pathlib.Path, method, half_written)
    for target in (folder, tmp_path / "new"):
        with pytest.raises(type(fault)):
            predictor.save(target, overwrite=True)
    assert eav.load(folder).predict("p0", "team").equals(before)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_nan_model_is_not_saved(folder, tmp_path):
    predictor = eav.load(folder)
    predictor.model.entity_representations[0].weight.data[0] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        predictor.save(tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_pykeens_save_to_directory(tmp_path):
    result = eav.fit(eav.People(60), epochs=2, **QUIET).result
    result.save_to_directory(tmp_path)
    model = torch.load(tmp_path / "trained_model.pkl", weights_only=False)
    queries = result.training.mapped_triples[::9]
    assert torch.equal(model.predict(queries, "tail"), result.model.predict(queries, "tail"))


def test_the_counts_of_the_rules_come_with_the_model(predictor, tmp_path, monkeypatch):
    expected = predictor.predict("Ada Febe", "lives_in")
    predictor.save(tmp_path)
    for name in ("count_trials", "count_paths"):
        monkeypatch.delattr(f"pykeen_crosse_eav.graph.paths.{name}")
    assert eav.load(tmp_path).predict("Ada Febe", "lives_in").equals(expected)
