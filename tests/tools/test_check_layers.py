import runpy
from pathlib import Path

problems = runpy.run_path(str(Path(__file__).parents[2] / "scripts/check_layers.py"))["problems"]


def test_an_include_that_runs_back_up_and_an_unplaced_folder_are_named(tmp_path):
    files = {
        "compute/map/map.cc": '#include <vector>\n#include "compute/core/view.h"\n#include "compute/copy/copy.h"',
        "compute/novel/novel.cc": "",
        "device/stream/stream.cc": "#include <paddle/phi/core/dense_tensor.h>",
        "plugin/entry.cc": '#include "paddle/phi/core/dense_tensor.h"\n#include "compute/gemm/matmul.h"',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert list(problems(tmp_path)) == [
        "compute/map/map.cc:3: compute/map comes before compute/copy/copy.h",
        "compute/novel/novel.cc: its folder has no place in the order of check_layers.py",
        "device/stream/stream.cc:1: device comes before paddle/phi/core/dense_tensor.h",
    ]


def test_long_formulas_and_private_symbols_are_kept_in_their_folders(tmp_path):
    long, private = '"x => " \n "' + "x + " * 30 + '1"', 'void run() asm("_ZN6paddle3runEv");'
    files = {
        "compute/loss/loss.cc": long,
        "plugin/kernels/a.cc": f'"x, y => x + y";\n{long};\n"a, b, c, d, e, f => a"',
        "plugin/kernels/b.formula": "",
        "plugin/paddle_private/run.cc": private,
        "plugin/runtime/run.cc": f"{private}\nnamespace phi {{\nclass Place;\n}}\nnamespace phi {{\nvoid hidden();\n}}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [each.partition(": ")[0] for each in problems(tmp_path)] == [
        "plugin/kernels/a.cc:2",
        "plugin/kernels/a.cc:4",
        "plugin/kernels/b.formula:0",
        "plugin/runtime/run.cc:1",
        "plugin/runtime/run.cc:5",
    ]
