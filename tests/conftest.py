import gc
import os
import subprocess
from pathlib import Path

import forked_workers
import pytest

import undercroft
from undercroft.system.workers import COMPILING_ANNOUNCED

gc.set_threshold(50_000)  # searching torch's and numba's objects for garbage is slow, and finds none
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and their networks are tiny
# An index out of bounds in compiled code then fails a test. Numba's cache cannot tell such code from the usual.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ["NUMBA_CACHE_DIR"] = str(
    Path(__file__).parents[1] / f".pytest_cache/numba-{os.environ['NUMBA_BOUNDSCHECK']}"
)
os.environ[COMPILING_ANNOUNCED] = "1"  # or what a test prints would depend on the tests before it
# No test talks to anything but its own loopback servers.
os.environ |= {
    "HF_ENDPOINT": "http://127.0.0.1:0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "UNDERCROFT_MINERL_URL": "http://127.0.0.1:0",
    "NO_PROXY": "127.0.0.1",
    "ORT_DISABLE_TELEMETRY": "1",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="Run the tests that need a GPU, and no others.")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and runs only with --gpu")
    if config.getoption("gpu"):
        from undercroft.nn.device import choose_device

        if choose_device("auto").type != "cuda":
            raise pytest.UsageError("There is no GPU that torch can use.")
    else:  # the others hold the CPU's exact results, and leave the device to be chosen
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_modifyitems(config, items):
    needing_a_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if config.getoption("gpu"):
        items[:] = needing_a_gpu
        return
    for item in needing_a_gpu:
        item.add_marker(pytest.mark.skip(reason="it needs a GPU: run `make gpu-check`"))


@pytest.fixture(autouse=True, scope="session")
def quick_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("undercroft.system.workers.subprocess", forked_workers)
        yield


@pytest.fixture
def fresh_workers(monkeypatch):
    """Each is a new interpreter, as it is outside the tests."""
    monkeypatch.setattr("undercroft.system.workers.subprocess", subprocess)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("UNDERCROFT_CACHE_DIR", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), os.pathsep)  # the toy game, for subprocesses
    monkeypatch.setenv("KATAKOMBA_DATA_DIR", str(folder / "katakomba"))
    for name in ("MINERL_DATA_ROOT", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "HF_HOME"):
        monkeypatch.setenv(name, str(folder / name.lower()))
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("UNDERCROFT_TEST_DATA"):
        pytest.skip("UNDERCROFT_TEST_DATA does not name the folder of real recordings")
    return Path(os.environ["UNDERCROFT_TEST_DATA"])


def recorded(factory, **options):
    path = factory.mktemp("recorded") / "games.store"
    undercroft.record("demonstrator", path, workers=1, **options)
    return path


@pytest.fixture(scope="session")
def recall_store(tmp_path_factory):
    return recorded(tmp_path_factory, game="toy", episodes=400)


@pytest.fixture(scope="session")
def nethack_store(tmp_path_factory):
    return recorded(tmp_path_factory, episodes=4, max_steps=300)


@pytest.fixture(scope="session")
def recall_run(tmp_path_factory, recall_store):
    return undercroft.train("bc", data=recall_store, out=tmp_path_factory.mktemp("recall")).run


@pytest.fixture(scope="session")
def nethack_run(tmp_path_factory, nethack_store):
    out = tmp_path_factory.mktemp("nethack")
    return undercroft.train(
        "bc", data=nethack_store, out=out, update_steps=30, batch_size=8, eval_every=0
    ).run


@pytest.fixture(scope="session")
def sandbox_store(tmp_path_factory):
    return recorded(tmp_path_factory, game="minecraft", episodes=2, max_steps=300)
