import gc
import os
import pathlib
import tempfile

# Before PyKEEN is imported, so that no test reads or writes the user's own data folder.
os.environ["PYKEEN_HOME"] = tempfile.mkdtemp(prefix="pykeen-home-")
# The tests run in two processes. Those of the parallel kernels ask for two threads.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "passive"

import pytest
import torch
from hypothesis import settings

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.kernels import launch

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """PyKEEN's loops collect garbage in each epoch, and would walk all that the imports have made."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def two_threads():
    torch.set_num_threads(2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "SERIAL_SECONDS", 0)
        yield
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def benchmark_data():
    folder = pathlib.Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("The benchmark data is not beside the checkout.")
    return folder


@pytest.fixture(scope="session")
def people():
    return eav.People(600)


@pytest.fixture(scope="session")
def predictor(people):
    return eav.fit(people, epochs=20, use_tqdm=False)
