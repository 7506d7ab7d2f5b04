"""What `make costs` allows on Arc B580 and Iris Xe. docs/costs.md says how it counts."""

from typing import Any, NamedTuple, Optional


class Budget(NamedTuple):
    launches: Optional[int] = None
    gigabytes: Optional[float] = None  # outside products
    over_least: Optional[float] = None  # those bytes over the least that an op must move
    waits: int = 0
    alone: int = 0  # launches in which one work-group moves over a megabyte


STEPS = {
    "resnet50": Budget(650, 27.5),
    "resnet50_amp": Budget(780, 15.3, waits=1),
    "resnet50_static": Budget(520, 19),
    "resnet50_amp_static": Budget(540, 10, waits=1),
    "mobilenetv3": Budget(640, 20),
    "bert": Budget(820, 15.5),
    "bert_amp": Budget(1100, 17, waits=1),
    "bert_amp_static": Budget(850, 13, waits=1),
    "vit_amp": Budget(990, 18.5, waits=1),
    "lstm": Budget(1120, 2.6),
    # A discrete card's large results come back in blocks, with a wait for each.
    "resnet50_predictor": Budget(85, 0.07, waits=2),
    "resnet50_float16": Budget(80, 0.17, waits=2),
    "resnet50_int8": Budget(80, 0.68, waits=2),
    "yolo_predictor": Budget(180, 0.32, waits=4),
    "detector_predictor": Budget(90, 0.36, waits=3),
    "recogniser_predictor": Budget(58, 0.21, waits=17),
    "token_bfloat16": Budget(170, 0.085, waits=1),
    "token_int4": Budget(170, 0.085, waits=1),
    "prompt_int4": Budget(190, 1.15, waits=1),
    "yolo_boxes": Budget(106, 0.175, waits=2),
    "read_back": Budget(2, waits=1),
    "upload": Budget(2, waits=2),
    "argsort_4096x1024": Budget(1, over_least=3.85),
    "argsort_256Kx64": Budget(1, over_least=5),
    "argsort_16M": Budget(20, over_least=8),
    "top_50_of_64x128K": Budget(2, over_least=3),
    "top_1000_of_80x22743": Budget(2, over_least=3),
    "top_p_of_128K": Budget(9, over_least=10),
    "products_of_4x4": Budget(1, over_least=1.05),
    "groups_of_4": Budget(5, over_least=1.5),
    "depthwise": Budget(4, over_least=1.5),
    "batch_norm": Budget(2, over_least=1.85),
    "batch_norm_nhwc": Budget(4, over_least=1.85),
    "cross_entropy": Budget(8, over_least=1.7),
    "embedding": Budget(17, 0.165),
    "cumsum_16M": Budget(3, over_least=1.55),
    "max_pool": Budget(3, over_least=2),
    "grid_sample": Budget(44, over_least=2.9),
    "roi_align": Budget(59, over_least=2.3),
    "nms_10K": Budget(146, 0.033, waits=1),
    "fft2_2048": Budget(7, over_least=3.05),
    "cholesky_2048": Budget(134, over_least=3.8, waits=1),
    "inverse_2048": Budget(779, over_least=10, waits=1),
    "qr_8192x256": Budget(300, over_least=4.7),
}

# These steps are short of their budgets, and may not get worse.
SHORT_STEPS: dict[str, dict[str, dict[str, Any]]] = {
    "resnet50_amp_static": {"iris-xe": {"gigabytes": 10.7}},
    "resnet50_predictor": {"arc-b": {"launches": 88}},
    **{name: {each: {"launches": 182} for each in ("arc-b", "iris-xe")} for name in ("token_bfloat16", "token_int4")},
}

MOST_COST_OF_A_ROW = 1.3
MOST_BANK_CYCLES = 1.3
LEAST_SECTORS = 0.7

# These kernels use less of their sectors, and may not get worse.
PICKED_BY_DATA = {
    "top_p/draw_from_nucleus": 0.12,
    "grid_sample/map": 0.52,
    "grid_sample/scatter": 0.14,
    "roi_align/reduce": 0.3,
    "roi_align/scatter": 0.16,
    "inverse/swap_rows": 0.12,
}
SHORT_KERNELS = {
    "attention/map": 0.21,
    "cholesky/cholesky_panel": 0.64,
    "cholesky/map": 0.28,
    "cumsum_columns/scan": 0.19,
    "inverse/lu_panel": 0.54,
    "nearest/block_pool": 0.55,
    "products_of_4x4/reduce": 0.42,
    "rfft/map": 0.49,
    "roi_align/map": 0.4,
    "rows_13/gemm": 0.55,
    "rows_16/gemm": 0.57,
    "rows_31/gemm": 0.64,
    "stride_2_of_1x1/convolution": 0.64,
    "stride_2_of_1x1/gemm": 0.64,
    "stride_2_of_3x3/convolution": 0.53,
    "top_p/map": 0.39,
    "winograd/winograd_in": 0.55,
}
