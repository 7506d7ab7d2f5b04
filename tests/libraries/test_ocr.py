import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from PIL import Image, ImageOps

import paddle_opencl

EXAMPLE = Path(__file__).parents[2] / "examples/ocr.py"
ORIENTATION = 0x0112


def launches():
    return sum(paddle_opencl.stats()["launches"].values())


def reader_of(models, **options):
    from paddleocr import PaddleOCR

    return PaddleOCR(
        text_detection_model_name="PP-OCRv4_mobile_det",
        text_detection_model_dir=str(models / "det"),
        text_recognition_model_name="PP-OCRv4_mobile_rec",
        text_recognition_model_dir=str(models / "rec"),
        use_doc_orientation_classify=False,
        use_doc_unwarping=False,
        use_textline_orientation=False,
        **options,
    )


@pytest.mark.parametrize(
    ("device", "new_ir"), [("opencl", True), ("opencl:0", False), ("cpu", True)], ids=["new IR", "old IR", "cpu"]
)
def test_paddleocr_imported_after_us(device, new_ir, models, page, lines):
    engine = {"paddle_static": {"run_mode": "paddle", "enable_new_ir": new_ir}}
    reader, before = reader_of(models, device=device, engine_config=engine), launches()
    assert reader.predict(np.array(page))[0]["rec_texts"] == lines
    assert (launches() > before) == (device != "cpu")


@pytest.mark.parametrize(
    "options", [{"precision": "fp16"}, {"engine_config": {"paddle_static": {"run_mode": "trt_fp16"}}}], ids=str
)
def test_paddleocr_in_half_precision(options, models, page, lines, monkeypatch):
    asked, enable = [], paddle.inference.Config.enable_custom_passes
    monkeypatch.setattr(paddle.inference.Config, "enable_custom_passes", lambda *a: asked.append(a[1]) or enable(*a))
    assert reader_of(models, device="opencl", **options).predict(np.array(page))[0]["rec_texts"] == lines
    assert asked == [["opencl_float16_pass"]] * 2


def test_a_clone_of_a_pdmodel_leaves_the_original_whole(models):
    config = paddle.inference.Config(str(models / "rec/inference.pdmodel"), str(models / "rec/inference.pdiparams"))
    config.enable_custom_device("opencl")
    config.enable_memory_optim()
    first, x = paddle.inference.create_predictor(config), paddle.rand([1, 3, 48, 320])
    scores = first.clone().clone().run([x])[0].numpy()
    np.testing.assert_array_equal(first.run([x])[0].numpy(), scores)


def test_the_example_reads_pictures_as_they_are_seen(models, page, lines, tmp_path):
    """It imports PaddleOCR before us."""
    exif, ink = Image.Exif(), Image.new("RGBA", page.size, "black")
    exif[ORIENTATION] = 6
    ink.putalpha(ImageOps.invert(page.convert("L")))
    page.save(tmp_path / "plain.png")
    page.convert("L").save(tmp_path / "grey.png")
    Image.fromarray(np.array(page.convert("L"), "uint16") * 257).save(tmp_path / "deep.png")
    ink.save(tmp_path / "see through.png")
    page.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    (tmp_path / "broken.png").write_text("no picture")
    options = ["--det", models / "det", "--rec", models / "rec", "--draw", tmp_path / "boxes"]
    command = [sys.executable, EXAMPLE, *sorted(tmp_path.iterdir()), *options]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert [line for line in finished.stdout.splitlines() if not line.startswith("==")] == lines * 5, finished.stderr
    assert (finished.returncode, "broken.png cannot be read" in finished.stderr) == (1, True)
    drawn = [np.array(Image.open(file)) for file in (tmp_path / "boxes").iterdir()]
    assert [(picture == (255, 0, 0)).all(-1).any() for picture in drawn] == [True] * 5


@pytest.mark.parametrize("device", ["opencl", "cpu"])
def test_rapidocr_follows_the_current_device(device, weights, page, lines, tmp_path):
    from rapidocr import EngineType, ModelType, OCRVersion, RapidOCR

    options = {"Rec.rec_keys_path": str(weights / "ch_ppocr_rec/ppocr_keys_v1.txt"), "Global.model_root_dir": tmp_path}
    for stage, name in {"Det": "PP-OCRv4_det", "Cls": "ppocr_mobile_v2_cls", "Rec": "PP-OCRv4_rec"}.items():
        options[f"{stage}.engine_type"] = EngineType.PADDLE
        options[f"{stage}.ocr_version"] = OCRVersion.PPOCRV4
        options[f"{stage}.model_type"] = ModelType.MOBILE
        options[f"{stage}.model_dir"] = str(weights / f"models/ch_{name}_infer")
    with paddle.device.device_guard(device):
        before = launches()
        assert list(RapidOCR(params=options)(np.array(page)).txts) == lines
    assert (launches() > before) == (device != "cpu")
