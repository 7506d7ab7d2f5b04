import runpy
from pathlib import Path

problems = runpy.run_path(str(Path(__file__).parents[1] / "scripts/check_layers.py"))["problems"]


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
