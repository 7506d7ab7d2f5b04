import gc
import os
from pathlib import Path

import pytest

# Oclgrind opens its log when a context is made, and would have workers overwrite each other's.
if folder := os.environ.get("OCLGRIND_LOG_FOLDER"):
    os.environ["OCLGRIND_LOG"] = f"{folder}/{os.getpid()}"

# Stock Paddle says this on each import where ccache is missing, and tests read what their scripts print.
os.environ["PYTHONWARNINGS"] = "ignore:No ccache found"

# Workers have a core each, on which NumPy's idle threads would spin.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

pytest.register_assert_rewrite("harness")

import paddle  # noqa: E402

import paddle_opencl  # noqa: E402
from harness.device import KERNELS  # noqa: E402

# After a crash in native code, Paddle's own handler can wait for ever for a lock that the crash holds.
paddle.disable_signal_handler()
LAUNCHED = set()
UNREACHABLE = {"array_length"}  # graphs always give it to the CPU, where it reads no tensor


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only enough tests to run every kernel")
    parser.addoption("--full", action="store_true", help="every op in every dtype, and the slow tests")
    parser.addoption("--skip-large", action="store_true", help="for slow drivers")
    parser.addoption("--every-kernel", action="store_true", help="fail if a registered kernel never ran")
    parser.addoption("--launched", type=Path, help="add the kernels that ran to this file, and count those in it")


def pytest_collection_modifyitems(config, items):
    wanted = {
        "full": config.getoption("--full"),
        "huge": config.getoption("-m") == "huge",
        "large": not config.getoption("--skip-large"),
    }
    kept = {item: all(wanted.get(mark.name, True) for mark in item.iter_markers()) for item in items}
    if config.getoption("--quick"):
        kept = {item: kept[item] and item.get_closest_marker("quick") is not None for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not kept[item]])
    items[:] = [item for item in items if kept[item]]
    gc.freeze()  # or each collection would walk over all of Paddle and of the tests


@pytest.fixture(autouse=True)
def on_device():
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})
    paddle.set_device("opencl")
    paddle.seed(0)  # or layers' weights would depend on the tests before


@pytest.fixture
def launched():
    """For tests to add the kernels that ran in other processes."""
    return LAUNCHED


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    LAUNCHED.update(getattr(node, "workeroutput", {}).get("launched", []))


def pytest_sessionfinish(session):
    LAUNCHED.update(paddle_opencl.stats()["launches"])
    if path := session.config.getoption("--launched"):
        with path.open("a") as file:
            print(*LAUNCHED, file=file)
        LAUNCHED.update(path.read_text().split())
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["launched"] = list(LAUNCHED)
    elif session.config.getoption("--every-kernel") and (idle := sorted(KERNELS.keys() - LAUNCHED - UNREACHABLE)):
        print("\nThese kernels never ran:", *idle)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
