import re
import shutil
import subprocess
import sys
from pathlib import Path

import paddle
import pytest

pytestmark = pytest.mark.full
EXAMPLE = Path(__file__).parents[2] / "examples/finetune_ocr.py"


@pytest.fixture(scope="module")
def exported(models, tmp_path_factory):
    """PP-OCRv4, as PaddleOCR exports it today: in the new format, with no gradient for the backbone or statistics."""
    folder, executor = tmp_path_factory.mktemp("exported"), paddle.static.Executor(paddle.CPUPlace())
    shutil.copy(models / "rec/inference.yml", folder)
    with paddle.pir_utils.IrGuard():
        with paddle.pir_utils.OldIrGuard():
            old, _, _ = paddle.static.load_inference_model(str(models / "rec/inference"), executor)
        program = paddle.pir.translate_to_pir(old.desc)
        ops = {op.name(): op for op in program.global_block().ops}
        for op in program.global_block().ops:
            if op.name() in ("pd_op.reshape", "builtin.combine"):
                op.result(0).stop_gradient = op.operand_source(0).stop_gradient
            if op.name() == "pd_op.batch_norm_":
                op.operand_source(1).stop_gradient = op.operand_source(2).stop_gradient = True
        ops["pd_op.assign"].result(0).stop_gradient = True
        with paddle.static.program_guard(program):
            x = paddle.static.data("x", [-1, 3, 48, -1])
        x.get_defining_op().move_before(ops["pd_op.feed"])
        ops["pd_op.feed"].result(0).replace_all_uses_with(x)
        scores = ops["pd_op.fetch"].operand_source(0)
        paddle.static.save_inference_model(str(folder / "inference"), [x], [scores], executor, program=program)
    return folder


def finetune(exported, folder, *arguments):
    command = [sys.executable, EXAMPLE, "--rec", exported, "--out", folder / "tuned", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_it_learns_to_read_meters(exported, tmp_path):
    finished = finetune(exported, tmp_path)
    assert finished.returncode == 0, finished.stderr
    before, after = map(int, re.findall(r"(\d+)%", finished.stdout))
    assert before < 60 < 90 <= after
    assert "holds a model already" in finetune(exported, tmp_path).stderr


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("", "After: "),
        ("my line.png Harbour", "line 12: there must be a picture's path, a tab"),
        ("gone.png\tHarbour", "line 12: [Errno 2]"),
        ("my line.png\t\N{SNOWMAN}", "line 12: the model has no ['\N{SNOWMAN}']"),
    ],
)
def test_labels_as_an_editor_saves_them(last, message, exported, page, tmp_path):
    page.crop((30, 25, 200, 80)).save(tmp_path / "my line.png")
    (tmp_path / "labels.txt").write_bytes(("my line.png\tHarbour \r\n" * 10 + "\r\n" + last).encode("utf-8-sig"))
    finished = finetune(exported, tmp_path, tmp_path / "labels.txt", "--steps=1")
    assert message in finished.stdout + finished.stderr
