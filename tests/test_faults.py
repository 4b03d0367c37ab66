"""Real kills, real limits and hostile files. Each fault strikes a forked child."""

import bz2
import gzip
import itertools
import multiprocessing
import os
import pathlib
import shutil
import signal
import sys
import zipfile

import numpy as np
import optuna
import psutil
import pyarrow
import pyarrow.parquet
import pytest
import torch
from helpers import QUIET
from pykeen.constants import PYKEEN_CHECKPOINTS

import pykeen_crosse_eav as eav
from pykeen_crosse_eav import storage
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io import sheets

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.is_available(), reason="The caps are Linux's, and CUDA survives no fork."
)

SMALL = eav.People(40)
SAVED = pathlib.Path(__file__).parent / "fixtures" / "version-1" / "model"


def start(*steps):
    def run():
        torch.set_num_threads(1)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would ignore it.
        for step in steps:
            step()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    return child


def exit_code(child):
    child.join(200)
    child.kill()
    return child.exitcode


def signal_at_event(number, events, sent=signal.SIGKILL):
    """Return a step that makes the process signal itself just before so many of these events have passed."""
    count = itertools.count()

    def hook(event, _):
        if event in events and next(count) == number:
            os.kill(os.getpid(), sent)

    return lambda: sys.addaudithook(hook)


def signal_at_call(number, sent):
    count = itertools.count()

    def hook(frame, event, _):
        if event == "call" and "pykeen" in frame.f_code.co_filename and next(count) == number:
            os.kill(os.getpid(), sent)

    return lambda: sys.setprofile(hook)


def limit_files(size, reaction):
    """A write past this size kills the process in its middle, or with SIG_IGN fails as on a full disk."""

    def step():
        signal.signal(signal.SIGXFSZ, reaction)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return step


def train(folder, evidence=False):
    kept = {"checkpoint_name": "run.pt", "checkpoint_directory": folder, "checkpoint_frequency": 0}
    schedule = {"lr_scheduler": "ExponentialLR", "lr_scheduler_kwargs": {"gamma": 0.9}, "optimizer_kwargs": {"lr": 0.3}}
    small = {"embedding_dim": 8, "value_dim": 4}
    options = {"training_kwargs": kept, "stopper_kwargs": {"patience": 2}, "model_kwargs": small}
    return eav.fit(SMALL, epochs=19, evidence=evidence, **options, **schedule, **QUIET).result


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    train(tmp_path_factory.mktemp("compiling"))
    calls, folder = itertools.count(), tmp_path_factory.mktemp("unbroken")
    sys.setprofile(lambda frame, event, _: event == "call" and "pykeen" in frame.f_code.co_filename and next(calls))
    try:
        result = train(folder)
    finally:
        sys.setprofile(None)
    assert result.stopper.stopped
    return result, next(calls), (folder / "run.pt.best").stat().st_size


@pytest.mark.parametrize(
    "fault",
    [
        *((sent, share) for sent in (signal.SIGKILL, signal.SIGINT) for share in (0.05, 0.3, 0.55, 0.8, 0.95)),
        *(("renaming", number) for number in (0, 2)),
        *(("writing", share) for share in (0.5, 2)),
    ],
    ids=str,
)
def test_killed_training_resumes_to_the_same_result(unbroken, tmp_path, fault):
    (expected, calls, size_of_weights), (kind, when) = unbroken, fault
    if kind == "writing":  # The stopper's weights, or the larger checkpoint.
        strike = limit_files(int(when * size_of_weights), signal.SIG_DFL)
    else:
        strike = signal_at_event(when, {"os.rename"}) if kind == "renaming" else signal_at_call(int(when * calls), kind)
    assert exit_code(start(strike, lambda: train(tmp_path))) not in (0, None)
    resumed = train(tmp_path)
    torch.testing.assert_close(resumed.model.state_dict(), expected.model.state_dict(), rtol=0, atol=0)
    assert (resumed.losses, resumed.stopper.results) == (expected.losses, expected.stopper.results)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["run.pt", "run.pt.best"]


def test_a_run_with_evidence_resumes_to_the_same_result(tmp_path):
    assert exit_code(start(signal_at_event(2, {"os.rename"}), lambda: train(tmp_path / "broken", True))) != 0
    resumed, unbroken = (train(tmp_path / name, True) for name in ("broken", "whole"))
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


def test_a_kill_leaves_no_weights_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    kill = {"continue_callbacks": [lambda *_: os.kill(os.getpid(), signal.SIGKILL)]}
    assert exit_code(start(lambda: eav.fit(SMALL, epochs=2, stopper_kwargs=kill, **QUIET))) == -signal.SIGKILL
    assert not list(PYKEEN_CHECKPOINTS.iterdir())


def test_another_kind_of_file_is_no_checkpoint(tmp_path):
    (tmp_path / "run.pt").write_text("a,r,b\n")
    with pytest.raises(InputError, match="is no checkpoint"):
        train(tmp_path)


def test_saves_at_once_leave_one_whole_model(tmp_path):
    def save_often():
        for _ in range(15):
            model.save(tmp_path / "model", overwrite=True)

    model = eav.load(SAVED)
    assert [exit_code(child) for child in [start(save_often) for _ in range(3)]] == [0, 0, 0]
    assert eav.load(tmp_path / "model").attributes == model.attributes


def test_a_read_only_folder_is_found_before_the_work(tmp_path):
    def check():
        os.chdir(tmp_path)
        tmp_path.chmod(0o555)
        if not os.geteuid():
            os.setuid(65534)
        with pytest.raises(InputError, match="read-only"):
            storage.check_destination(pathlib.Path("new", "model"), False)

    assert exit_code(start(check)) == 0
    tmp_path.chmod(0o755)


@pytest.mark.parametrize("before", ["a model", "an empty folder", "nothing"])
def test_a_kill_or_a_full_disk_at_any_point_of_a_save_leaves_a_whole_model(tmp_path, before):
    new = eav.load(SAVED)
    new.metrics = {"is": "new"}
    events = {"open", "os.rename", "os.remove", "os.mkdir"}
    full = [limit_files(size, reaction) for size in (0, 5000) for reaction in (signal.SIG_IGN, signal.SIG_DFL)]
    for number, strike in enumerate(itertools.chain(full, (signal_at_event(n, events) for n in itertools.count()))):
        folder = tmp_path / str(number) / "model"
        (folder if before == "an empty folder" else folder.parent).mkdir(parents=True)
        if before == "a model":
            shutil.copytree(SAVED, folder)
        code = exit_code(start(strike, lambda folder=folder: new.save(folder, overwrite=True)))
        saved = before == "a model" or (folder / "model.json").exists()
        assert not saved or eav.load(folder).attributes == new.attributes
        new.save(folder, overwrite=saved)
        assert sorted(file.suffix for file in folder.parent.rglob("*")) == ["", ".json", ".safetensors"]
        if code == 0:
            break
    assert number > len(full) + 6


def bomb(path, opener, block):
    """Compressed streams can be joined, so a huge file costs one block's packing."""
    path.write_bytes(opener.compress(block) * (sheets.MAX_BYTES // len(block) + 1))


def huge_parquet(path):
    zeros = pyarrow.table({name: np.zeros(2**20, dtype=np.int8) for name in ("head", "relation", "tail")})
    with pyarrow.parquet.ParquetWriter(path, zeros.schema) as writer:
        for _ in range(sheets.MAX_CELLS // 2**20 // 3 + 1):
            writer.write_table(zeros)


def huge_archive(path, member):
    with zipfile.ZipFile(path, "w") as archive:
        for name in (member, "entity2id.txt"):
            archive.writestr(name, "0")
        archive.getinfo(member).file_size = sheets.MAX_BYTES + 1


def huge_file(path):
    with path.open("wb") as file:
        file.truncate(sheets.MAX_BYTES + 1)


HUGE = {
    "facts.csv": huge_file,
    "facts.nt": huge_file,
    "facts.csv.gz": lambda path: bomb(path, gzip, b"a,r,b\n" * 2**20),
    "commas.csv.bz2": lambda path: path.write_bytes(bz2.compress(b",,,\n" * 2**18) * (sheets.MAX_CELLS // 2**20 + 1)),
    "facts.parquet": huge_parquet,
    "facts.zip": lambda path: huge_archive(path, "train2id.txt"),
    "facts.xlsx": lambda path: huge_archive(path, "xl/workbook.xml"),
}


@pytest.mark.parametrize("name", HUGE)
def test_input_past_the_limits_is_refused_under_a_cap_on_memory_and_time(tmp_path, name):
    HUGE[name](path := tmp_path / name)

    def refuse():
        room = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        with pytest.raises(InputError, match="is too large: the limit is"):
            eav.read_dataset(path)

    assert exit_code(start(refuse)) == 0


def test_a_pipe_is_counted_as_it_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_BYTES", 1000)
    os.mkfifo(pipe := tmp_path / "facts.csv")
    writer = start(lambda: pipe.write_text("a,r,b\n" * 1000))
    with pytest.raises(InputError, match="too large"):
        eav.read_dataset(pipe)
    assert exit_code(writer) == 0


def test_a_file_past_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pykeen_crosse_eav.memory.memory_limit", lambda device: 10**4)
    (tmp_path / "facts.csv").write_text("a,r,b\n" * 100)
    with pytest.raises(InputError, match=r"Reading .*facts.csv needs about"):
        eav.read_dataset(tmp_path / "facts.csv")


def test_loading_runs_no_code_and_writes_nothing(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "graph.zip", "w") as archive:
        archive.writestr("entity2id.txt", "3\na 0\nb 1\nc 2\n")
        archive.writestr("relation2id.txt", "1\nr 0\n")
        archive.writestr("train2id.txt", "3\n0 1 0\n1 2 0\n2 0 0\n")
        archive.writestr("../escaped.txt", "text")
    forbidden = {"pickle.find_class", "subprocess.Popen", "os.system", "socket.connect", "os.mkdir", "os.rename"}

    def load():
        seen = []
        sys.addaudithook(
            lambda event, arguments: (
                (event in forbidden or (event == "open" and arguments[2] & os.O_ACCMODE))
                and seen.append((event, arguments))
            )
        )
        assert eav.load(SAVED).attributes
        assert eav.read_dataset(path, quiet=True).num_entities == 3
        assert not seen

    assert exit_code(start(lambda: eav.load(SAVED), load)) == 0  # The first load compiles, and keeps, the kernels.


def test_two_workers_share_a_new_study(tmp_path):
    def work():
        eav.tune(SMALL, epochs=1, trials=2, storage=tmp_path / "study.db", **QUIET)

    assert [exit_code(child) for child in [start(work), start(work)]] == [0, 0]
    trials = optuna.load_study(study_name="crosse-eav", storage=f"sqlite:///{tmp_path / 'study.db'}").trials
    assert len({str(trial.params) for trial in trials}) == 4
