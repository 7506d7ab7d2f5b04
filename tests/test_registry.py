import pytest

from harness import KERNELS


@pytest.mark.parametrize("name", [name for name, kernel in KERNELS.items() if kernel.cpu_signature])
def test_the_signature_is_the_cpu_kernels(name):
    """Paddle calls kernels through a cast, so `float` for `double` would give garbage."""
    assert KERNELS[name].signature == KERNELS[name].cpu_signature


def test_few_kernels_lack_a_cpu_kernel_to_compare_with():
    """These were checked against Paddle's headers."""
    assert {name for name, kernel in KERNELS.items() if not kernel.cpu_signature} == set()
