"""The units are on by default, and off if they or their compiler fail. Each case is a process with an empty cache."""

import pytest

from harness import run_script

PRODUCTS = """
    import paddle_opencl
    paddle.set_device("opencl")
    x = paddle.ones([32, 32], "float16")
    print([(x @ x).numpy().max().item() for _ in range(2)], paddle_opencl.stats()["program_builds"])
"""
RIGHT = "[32.0, 32.0]"
WRONG_EVERYWHERE = "#define add_word_products(...) (add_word_products(__VA_ARGS__) + 1)"
WRONG_AFTER_THE_CHECK = "#define add_word_products(...) (add_word_products(__VA_ARGS__) + (get_local_size(0) > 64))"


@pytest.fixture
def run(tmp_path):
    def run(fault="", override="", script=PRODUCTS):
        done = run_script(
            script, EMULATED_FAULT=fault, PADDLE_OPENCL_OVERRIDE=override, PADDLE_OPENCL_CACHE_DIR=tmp_path
        )
        results, _, builds = done.stdout.splitlines()[-1].rpartition(" ")
        return results, int(builds), [line for line in done.stderr.splitlines() if "paddle-opencl: warning" in line]

    return run


def test_they_are_used_unless_turned_off(run):
    results, _, warnings = run(WRONG_AFTER_THE_CHECK)
    assert (results, warnings) == ("[48.0, 48.0]", [])
    results, _, warnings = run(WRONG_AFTER_THE_CHECK, "matrix_units=0")
    assert (results, warnings) == (RIGHT, [])


@pytest.mark.parametrize("fault", [WRONG_EVERYWHERE, "#define multiply_fragments 1"], ids=["wrong", "unbuildable"])
def test_a_failed_check_warns_once_and_is_not_repeated(run, fault):
    results, _, (warning,) = run(fault)
    assert results == RIGHT
    assert "matrix units" in warning
    assert "matrix_units=0" in warning
    assert run(fault) == (RIGHT, 0, [warning])


def test_a_kernel_that_does_not_build_turns_them_off(run):
    results, _, (warning,) = run("#if EMULATES_UNITS\n#define write_strip 1\n#endif")
    assert results == RIGHT
    assert "could not build" in warning


def test_sub_groups_that_fail_give_way_to_local_memory(run):
    sums = PRODUCTS.replace("(x @ x)", "x.sum(1)")
    results, _, (warning,) = run(
        "#define word_of_lane(x, lane) 0\n#define intel_sub_group_shuffle_xor(x, bit) 0", script=sums
    )
    assert results == RIGHT
    assert "sub_groups=0" in warning
