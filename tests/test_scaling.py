"""Several processes on loopback, and limits of memory."""

import json
import os
import subprocess
import sys

import pytest
import torch
from helpers import QUIET

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError

SCRIPT = """
import json, os, sys
import pykeen_crosse_eav as eav
from pykeen.training.callbacks import TrainingCallback

folder, rank = sys.argv[1], os.environ["RANK"]

class Vanish(TrainingCallback):
    def post_batch(self, epoch, **kwargs):
        if (sys.argv[2], rank, epoch) == ("lose one", "1", 3):
            os._exit(9)

kept = {"checkpoint_directory": folder, "checkpoint_name": "run.pt", "callbacks": Vanish()}
options = {"training_kwargs": kept, "stopper_kwargs": {"patience": 1}, "evidence": ["paths", "value_network"]}
predictor = eav.fit(eav.People(300), epochs=10, use_tqdm=False, device="cpu", **options)
predictor.save(f"{folder}/model-{rank}")
weights = [float(parameter.detach().double().sum()) for parameter in predictor.model.parameters()]
line = json.dumps([weights, predictor.result.losses, predictor.result.get_metric("overall.mrr")])
os.write(1, (line + "\\n").encode())
"""


def torchrun(folder, case):
    folder.mkdir(exist_ok=True)
    (script := folder.parent / "train.py").write_text(SCRIPT)
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, script, folder, case]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=280, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )


@pytest.mark.skipif(sys.platform != "linux", reason="The loopback interface is named for Linux.")
def test_two_workers(tmp_path):
    whole = torchrun(tmp_path / "whole", "keep all")
    assert whole.returncode == 0, whole.stderr[-3000:]
    first, second = map(json.loads, whole.stdout.splitlines())
    assert first == second
    assert sorted(file.name for file in (tmp_path / "whole").iterdir()) == ["model-0", "run.pt", "run.pt.best"]
    alone = eav.fit(
        eav.People(300), epochs=10, stopper_kwargs={"patience": 1}, evidence=["paths", "value_network"], **QUIET
    ).result
    assert first[2] == pytest.approx(alone.get_metric("overall.mrr"), abs=0.03)

    assert torchrun(tmp_path / "broken", "lose one").returncode != 0
    assert torch.load(tmp_path / "broken" / "run.pt", weights_only=False)["epoch"] == 2
    assert json.loads(torchrun(tmp_path / "broken", "keep all").stdout.splitlines()[0]) == first


def test_a_job_that_cannot_fit_is_refused_at_the_start(people, monkeypatch):
    monkeypatch.setattr("pykeen_crosse_eav.memory.memory_limit", lambda device: 10**7)
    with pytest.raises(InputError, match=r"Training needs about .* GB .*Lower"):
        eav.fit(people, **QUIET)
