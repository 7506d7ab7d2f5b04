"""Every rank runs these files' tests, in one order. test_distributed.py starts them."""

import paddle.distributed as dist
import pytest


@pytest.fixture(scope="session", autouse=True)
def _world():
    dist.init_parallel_env()
