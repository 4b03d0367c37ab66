"""Compiled kernels on disk, and for other processors."""

import importlib
import os
import pathlib
import shutil
import subprocess
import sys

import pytest
import torch
from numba.core.caching import CacheImpl

from pykeen_crosse_eav.kernels import launch, simd

KERNEL = """
from .helpers import answer
from .launch import kernel

@kernel
def write(parts, out):
    out[0] = answer()
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a kernel of a freshly imported package, whose helper lies in another file."""
    package = tmp_path / "some_kernels"
    package.mkdir()
    shutil.copy(launch.__file__, package)
    (package / "writing.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(answer):
        (package / "helpers.py").write_text(
            f"from .launch import helper\n@helper\ndef answer():\n    return {answer}\n"
        )
        importlib.invalidate_caches()
        for name in [name for name in sys.modules if name.startswith("some_kernels")]:
            del sys.modules[name]
        write = importlib.import_module("some_kernels.writing").write
        out = torch.zeros(1)
        write(out)
        return out.item(), bool(write._serial.stats.cache_hits)

    return run


def test_a_build_is_kept_until_a_helper_in_another_file_changes(run):
    assert [run(1), run(1), run(2)] == [(1, False), (1, True), (2, False)]


def test_without_a_writable_folder_kernels_compile_anew(run, monkeypatch, tmp_path):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert run(3) == (3, False)
    assert not list(pathlib.Path(tmp_path).rglob("*.nbi"))


@pytest.mark.skipif(simd.LANES == 8, reason="This processor has one width, which the other tests take.")
def test_the_avx2_width_on_a_processor_with_avx512(tmp_path):
    narrow = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = pathlib.Path(__file__).with_name("test_kernels.py")
    command = [sys.executable, "-m", "pytest", tests, "-q", "-n0", "-k", "131", "-p", "no:cacheprovider"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | narrow)
    assert done.returncode == 0, done.stdout[-3000:]
