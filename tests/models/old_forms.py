"""Small models in Paddle 2's format, which between them have every op, input and attribute that may go to the new IR.
A function's parameters name its inputs."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.static.nn.control_flow import ConditionalBlock, select_input
from paddle.vision import ops as vision

from harness.old_models import op, weight

BOOL, INT32, INT64 = 0, 2, 3  # as files number them


def ints(*values, dtype="int32"):
    return weight(list(values), dtype)


def twice(two):
    return paddle.concat([two, two])


def binary(*kinds, side=6):
    """With the shorter shape on each side, and along each axis."""

    def build(unit):
        unit = unit[:, :, :side, :side]
        pairs = [
            (unit, unit * 0.7 + 0.1, -1),
            (unit, weight((4,)), 1),
            (weight((4, side)), unit, 1),
            (unit, weight((side,)), 3),
        ]
        return [op(kind, X=x, Y=y, axis=axis) for kind in kinds for x, y, axis in pairs]

    return build


def reductions(kinds, x, two):
    forms = [{"dim": [1, -1]}, {"dim": [2], "keep_dim": True}, {"dim": [0], "reduce_all": True, "keep_dim": True}]
    forms += [{"dim": two}] if two is not None else []
    return [op(f"reduce_{kind}", X=x, **form) for kind in kinds.split() for form in forms]


def convolutions(kind, x, filters, **more):
    def convolve(x, **attributes):
        return op(kind, Input=x, Filter=weight(filters), **attributes)

    axes = len(filters) - 2
    last = x.transpose([0, *range(2, 2 + axes), 1])
    return [
        convolve(x, strides=[2] * axes, paddings=[1] * axes, **more),
        convolve(x, dilations=[2] * axes, padding_algorithm="SAME", **more),
        convolve(last, data_format="NHWC" if axes == 2 else "NDHWC", **more),
    ]


def deformable(x, unit):
    offsets, mask = x[:, :, :3, :3].tile([1, 4, 1, 1]), unit[:, :, :3, :3].tile([1, 2, 1, 1])
    return vision.deform_conv2d(x, offsets, weight((4, 2, 2, 2)), None, 2, 1, 2, 2, 2, mask)


def pools(kind, x):
    axes = x.ndim - 2
    window = {"ksize": [3] * axes, "strides": [2] * axes}
    return [
        op(kind, X=x, pooling_type="max", ceil_mode=True, **window),
        op(kind, X=x, pooling_type="avg", paddings=[1] * axes, exclusive=False, **window),
        op(kind, X=x, pooling_type="avg", padding_algorithm="SAME", **window),
        op(kind, X=x, pooling_type="avg", global_pooling=True, **window),
        op(kind, X=x, pooling_type="avg", adaptive=True, ksize=[2] * axes),
        op(kind, X=x, pooling_type="max", data_format="NHWC" if axes == 2 else "NDHWC", **window),
    ]


def resizes(kind, x, two, scale):
    method = {"interp_method": kind.partition("_")[0]}
    return [
        op(kind, X=x, scale=scale, align_corners=False, align_mode=0, **method),
        op(kind, X=x, out_d=-1, out_h=4, out_w=9, **method),
        op(kind, X=x, OutSize=twice(two * 4), align_corners=False, **method),
        op(kind, X=x, SizeTensor=[two, two * 5], data_layout="NHWC", **method),
        op(kind, X=x, Scale=two.astype("float32") * 0.7, align_corners=False, **method),
    ]


def batch_norm(x, **attributes):
    size = x.shape[-1 if attributes.get("data_layout") == "NHWC" else 1]
    mean, variance = weight((size,)), weight(np.arange(1, size + 1))
    statistics = {"Mean": mean, "Variance": variance, "MeanOut": mean, "VarianceOut": variance}
    return op("batch_norm", X=x, Scale=weight((size,)), Bias=weight((size,)), **statistics, **attributes)


def slices(x, two):
    one = {"axes": [2], "starts": [-1], "ends": [-1], "infer_flags": [-1]}
    forms = [
        ({"axes": [1, 3], "starts": [1, -4], "ends": [3, 9], "infer_flags": [1, 1]}, {"strides": [1, 2]}),
        ({"axes": [1], "starts": [2], "ends": [3], "decrease_axis": [1], "infer_flags": [1]}, {"strides": [1]}),
        ({"StartsTensor": two, "EndsTensor": two * 3, **one}, {"StridesTensor": two, "strides": [-1]}),
        (
            {"StartsTensorList": [two], "EndsTensorList": [two * 3], **one},
            {"StridesTensorList": [two], "strides": [-1]},
        ),
    ]
    return [(op("slice", Input=x, **form), op("strided_slice", Input=x, **form, **steps)) for form, steps in forms]


def set_values(x, y, two):
    return [
        paddle.static.setitem(x * 1, np.s_[:, 1:4:2, None], 7.5),
        paddle.static.setitem(x * 2, np.s_[:, 1], y[:, 2]),
        paddle.static.setitem(x * 3, np.s_[:, :, two - 1 : two * 3 : two], y[0, 0, 0]),
        op(
            "set_value",
            Input=x.astype("int64"),
            dtype=INT64,
            axes=[3],
            starts=[1],
            ends=[3],
            steps=[1],
            values=[5, 2**40 + 1],
            shape=[2],
        ),
    ]


def boxes(unit):
    """[batch, 36, 4], and their scores for four classes."""
    corners = unit.flatten(2).transpose([0, 2, 1])
    return paddle.concat([corners[:, :, :2], corners[:, :, :2] + corners[:, :, 2:]], 2) * 8, unit.flatten(2).flip(2)


def suppressions(unit):
    corners, scores = boxes(unit)
    given = {"BBoxes": corners, "Scores": scores, "score_threshold": 0.3, "nms_top_k": 20, "keep_top_k": 10}
    given |= {"background_label": -1, "normalized": False}
    by_rows = given | {"BBoxes": corners[0].unsqueeze(1).tile([1, 4, 1]), "Scores": scores[0].T, "RoisNum": ints(30, 6)}
    counts = {name: paddle.static.default_main_program().current_block().create_var(dtype="int32") for name in "abcd"}
    return [
        op(
            "multiclass_nms3",
            "Out",
            "NmsRoisNum",
            **given,
            nms_threshold=0.6,
            nms_eta=0.9,
            NmsRoisNum=counts["a"],
            Index=counts["b"],
        ),
        op("multiclass_nms3", "Out", "NmsRoisNum", **by_rows, NmsRoisNum=counts["c"], Index=counts["d"]),
        vision.matrix_nms(corners, scores, 0.3, 0.2, 20, 10, True, 1.5, -1, False, return_index=True),
    ]


def proposals(x, unit):
    anchors = weight(np.float32([0, 0, 9, 9]) + np.arange(36).reshape(6, 6, 1, 1))
    given = unit[:, :1], x * 0.1, weight([[40, 40], [30, 50]]), anchors, weight(np.ones((6, 6, 1, 4)))
    found = vision.generate_proposals(*given, 20, 8, 0.7, 2.0, return_rois_num=True)
    return found, vision.distribute_fpn_proposals(found[0], 2, 3, 3, 8, rois_num=found[2])


def coded_boxes(x, unit):
    priors, variances = vision.prior_box(
        x, x.tile([1, 1, 4, 4]), [4.0], [8.0], [2.0], [0.1, 0.1, 0.2, 0.3], False, False, [3.0, 5.0], 0.25, True
    )
    corners = boxes(unit)[0][0]
    return [
        priors,
        vision.box_coder(priors.reshape([-1, 4]), variances.reshape([-1, 4]), corners),
        vision.box_coder(corners[:2], [0.1, 0.1, 0.2, 0.2], boxes(unit)[0] * 0.1, "decode_center_size", False, 1),
    ]


def recurrent(x, ids):
    steps = x.flatten(1, 2)[:, :4]
    both_ways = paddle.nn.LSTM(6, 5, 2, "bidirect", dropout=0.5)
    both_ways.eval()
    return both_ways(steps), paddle.nn.GRU(6, 3)(steps, sequence_length=ids[:, 0] + 1)[0]


def quantized(x):
    def both(x, scale, **form):
        given = {"Scale": scale, "ZeroPoint": weight(np.zeros(scale.shape), "int32"), **form}
        return op("dequantize_linear", X=op("quantize_linear", X=x, **given), **given)

    few = {"bit_length": 4, "qmin": -8, "qmax": 7, "round_type": 1}
    return [
        both(x, weight([2]), quant_axis=-1),
        both(x, weight((4,)), quant_axis=1, **few),
        both(x, weight([2]), quant_axis=-1, only_observer=True, InAccum=weight([1]), InState=weight([1])),
        x * both(weight((6, 6)), weight((6,))),
    ]


def simulated(x):
    scale, form = weight([2]), {"bit_length": 4, "round_type": 0}
    average = {"X": x, "InScale": scale, "OutScale": scale, "is_test": True, "moving_rate": 0.5, **form}
    average |= {"InAccum": weight([1]), "InState": weight([1])}
    average |= {"OutAccum": average["InAccum"], "OutState": average["InState"]}
    levels = op("fake_quantize_moving_average_abs_max", **average)
    return [
        op("fake_quantize_dequantize_abs_max", X=x, **form),
        op("fake_channel_wise_quantize_dequantize_abs_max", X=x, quant_axis=1, OutScale=weight((4,)), **form),
        op("fake_quantize_dequantize_moving_average_abs_max", **average),
        op("fake_quantize_abs_max", X=x, **form),
        op(
            "fake_quantize_range_abs_max",
            X=x,
            InScale=scale,
            OutScale=scale,
            Iter=ints(1, dtype="int64"),
            is_test=True,
            window_size=5,
            **form,
        ),
        op("fake_dequantize_max_abs", X=levels, Scale=scale, max_range=7.0),
        op("fake_channel_wise_dequantize_max_abs", X=levels, Scales=[weight((4,))], quant_bits=[4], quant_axis=1),
        op(
            "fake_channel_wise_dequantize_max_abs",
            X=x,
            Scales=[weight((6,)), scale],
            quant_bits=[8, 4],
            x_num_col_dims=2,
        ),
        op(
            "moving_average_abs_max_scale",
            "Out",
            X=x,
            **{name: average[name] for name in average.keys() - {"X", "InScale", *form}},
        ),
    ]


def loop(rows, ids):
    """As long as the data says, and it writes into a tensor that it carries."""

    def step(i, total, table):
        column = {"axes": [1], "decrease_axes": [1], "StartsTensorList": [i], "EndsTensorList": [i + 1], "steps": [1]}
        op("set_value", Input=table, ValueTensor=op("reduce_sum", X=total, dim=[1]), Out=table, **column)
        return paddle.increment(i, 2), total * 0.5 + rows, table

    start = [paddle.zeros([1], "int64"), paddle.zeros_like(rows), paddle.zeros_like(rows)]
    return paddle.static.nn.while_loop(lambda i, *_: i < ids[0, :1] + 2, step, start, is_test=True)


def when(flag):
    return ConditionalBlock([flag], is_scalar_condition=True).block()


def branches(x, rows):
    def choose(flag):
        results = [x.block.create_var(dtype="float32") for _ in range(2)]
        with when(op("logical_not", X=flag)):
            paddle.assign(x[:, 1:] - 1, results[0])
        with when(flag):
            paddle.assign(x * 2, results[1])
        return select_input(results, flag.astype("int32"))

    return [choose(rows[0, i : i + 1] > 0) for i in range(3)]


def array(rows, ids):
    def step(i, kept):
        paddle.tensor.array_write(paddle.tensor.array_read(kept, i) + rows, i + 1, kept)
        return i + 1, kept

    first = paddle.zeros([1], "int64")
    kept = paddle.tensor.array_write(rows * 2, first)
    _, kept = paddle.static.nn.while_loop(lambda i, _: i <= ids[0, :1], step, [first, kept])
    joined = [paddle.tensor.manipulation.tensor_array_to_tensor(kept, 1, stacks)[0] for stacks in (False, True)]
    return paddle.tensor.array_length(kept), joined, paddle.concat(kept, 1), paddle.stack(kept), kept[0]


def names_used_again(x):
    first = x * 2
    flat = first.reshape([0, -1])
    op("relu", X=first, Out=first)
    op("scale", X=first, Out=first, bias=1.0)
    return first, flat


def appending(rows, ids):
    """As Mask R-CNN collects the boxes of each image. Each run must start with an empty array."""
    kept, result = paddle.tensor.create_array("float32"), rows.block.create_var(dtype="float32")

    def step(i):
        paddle.tensor.array_write(rows + i.astype("float32"), paddle.tensor.array_length(kept), kept)
        return i + 1

    paddle.static.nn.while_loop(lambda i: i <= ids[0, :1], step, [paddle.zeros([1], "int64")])
    with when(paddle.tensor.array_length(kept) > 0):
        paddle.assign(paddle.concat(kept), result)
    return result


def branch_that_overwrites(x, rows):
    def choose(flag):
        kept = x * 2
        with when(flag):
            paddle.assign(x - 1, kept)
        return kept + 1

    return [choose(rows[0, i : i + 1] > 0) for i in range(3)]


def view_in_a_loop(rows, ids):
    def step(i, total, table):
        before, count = table.reshape([-1, 1, 6]), i.unsqueeze(0)
        op("set_value", Input=table, ValueTensor=total, Out=table, axes=[1], starts=[0], ends=[6], steps=[1])
        paddle.increment(i)
        return i, total + before[:, 0] + count.astype("float32"), table

    return paddle.static.nn.while_loop(
        lambda i, *_: i < ids[0, :1] + 2, step, [paddle.zeros([1], "int64"), rows * 1, rows * 3]
    )


def swap_in_a_loop(rows, ids):
    start = [paddle.zeros([1], "int64"), paddle.zeros([6]), paddle.zeros([6]), weight((6,)) * 2]
    return paddle.static.nn.while_loop(
        lambda i, *_: i < ids[0, :1], lambda i, a, b, c: (i + 1, a + rows[0], b + a, c + b), start
    )


def assign_over_a_view(x):
    first = x * 2
    flat = first.reshape([0, -1])
    paddle.assign(x, first)
    return first, flat


def state(rows):
    count = weight([1.0])
    paddle.assign(count + 1, count)
    return rows * count


def unknown_op_in_a_branch(unit):
    result = unit * 1
    with when(unit[0, 0, 0, :1] > 0):
        paddle.assign(op("pow", X=unit, FactorTensor=weight([3]), factor=1.0), result)
    return result


def each(kinds, x):
    return [op(kind, X=x) for kind in kinds.split()]


FORMS = {
    "functions": lambda x: each(
        "abs ceil cos erf exp floor sigmoid sign sin square tanh atan round expm1 sinh cosh trunc", x
    ),
    "functions_of_fractions": lambda unit: each("acos asin log log10 log1p log2 reciprocal rsqrt sqrt tan", unit),
    "activations": lambda x: each("hard_swish logsigmoid relu relu6 silu softsign swish tanh_shrink", x * 4),
    "activations_with_attributes": lambda x: [
        (
            F.celu(x, 0.5),
            F.elu(x, 0.5),
            op("gelu", X=x, approximate=True),
            F.hardshrink(x, 0.2),
            F.hardsigmoid(x, 0.3, 0.4),
        ),
        (
            F.hardtanh(x, -0.5, 0.7),
            F.leaky_relu(x, 0.3),
            F.selu(x, 1.5, 1.2),
            op("softplus", X=x, beta=2.0, threshold=1.0),
        ),
        (F.softshrink(x, 0.2), F.thresholded_relu(x, 0.3), op("mish", X=x, threshold=1.0), paddle.stanh(x, 0.5, 2.0)),
        (F.prelu(x, weight([0.3])), F.prelu(x, weight((4,))), F.prelu(x, weight((6,)), "NHWC"), paddle.pow(x, 3)),
        (F.softmax(x, 1), F.log_softmax(x, 2)),
    ],
    "scale_and_clip": lambda x, two: [
        (paddle.scale(x, 3, 2, False), paddle.scale(x, two.astype("float32"), 1.0), x.clip(-0.5, 0.7)),
        x.clip(two.astype("float32") * -0.2, two.astype("float32") * 0.3),
    ],
    "arithmetic": binary(*(f"elementwise_{name}" for name in ["add", "sub", "mul", "div", "pow", "max", "min", "mod"])),
    "whole_numbers": lambda ids: [
        op(f"elementwise_{name}", X=ids + 5, Y=ints(2, 3, dtype="int64"), axis=0) for name in ("floordiv", "mod")
    ],
    "comparisons": binary("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal", side=4),
    "logic": lambda x, y: [
        [op(f"{kind}_{name}", X=x > 0, Y=y > 0) for kind in ("logical", "bitwise") for name in ("and", "or", "xor")],
        (each("logical_not bitwise_not", x > 0), each("isfinite_v2 isinf_v2 isnan_v2", op("log", X=x))),
        (paddle.where(x > 0, x, y), paddle.nonzero(x > 1), paddle.masked_select(x, y > 1), paddle.add_n([x, y, x])),
    ],
    "reductions": lambda unit, two: reductions("sum mean max min prod", unit + 0.55, two),
    "other_reductions": lambda x: [
        (
            [op(f"reduce_{kind}", X=x, dim=[1, 3], keep_dim=True) for kind in ("amax", "amin")],
            reductions("all any", x > 2, None),
            op("mean", X=x),
        ),
        (op("reduce_sum", X=x > 0, in_dtype=BOOL, out_dtype=INT64), op("logsumexp", X=x, axis=[1], keepdim=True)),
        (op("logsumexp", X=x, axis=[0], reduce_all=True), op("reduce_sum", X=x.astype("int32"), out_dtype=INT64)),
        (op("p_norm", X=x, porder=3.0, axis=1, keepdim=True, epsilon=1e-6), op("p_norm", X=x, asvector=True)),
        (op("frobenius_norm", X=x, dim=[2, 3], keep_dim=True), op("norm", X=x, axis=1, epsilon=0.1, is_test=True)),
    ],
    "order": lambda x, two: [
        [
            op(kind, X=x, **form)
            for kind in ("arg_max", "arg_min")
            for form in (
                {"axis": 1, "keepdims": True, "dtype": INT32},
                {"axis": 0, "flatten": True, "dtype": -1},
                {"axis": two},
            )
        ],
        (paddle.topk(x, 3, 2, False), paddle.topk(x, two), op("top_k", "Out", "Indices", X=x, k=3)),
        (op("top_k_v2", X=x, sorted=False), op("top_k", X=x, K=two)),
        (op("argsort", "Out", "Indices", X=x, axis=1, descending=True), paddle.cumsum(x), paddle.cumsum(x, two)),
        op("cumsum", X=x, axis=1, exclusive=True, reverse=True),
    ],
    "convolutions": lambda x: [
        convolutions("conv2d", x, (6, 2, 3, 3), groups=2),
        convolutions("depthwise_conv2d", x, (4, 1, 3, 3), groups=4),
        convolutions("conv3d", x.unsqueeze(2).tile([1, 1, 5, 1, 1]), (2, 2, 2, 2, 2), groups=2),
    ],
    "transposed_convolutions": lambda x: [
        (
            convolutions(kind, x, (4, 1, 3, 3), groups=groups),
            op(kind, Input=x, Filter=weight((4, 1, 3, 3)), groups=groups, strides=[2, 2], output_padding=[1, 1]),
            op(kind, Input=x, Filter=weight((4, 1, 3, 3)), groups=groups, strides=[2, 2], output_size=[14, 13]),
        )
        for kind, groups in [("conv2d_transpose", 2), ("depthwise_conv2d_transpose", 4)]
    ],
    "deformable_convolution": deformable,
    "pools": lambda x: [
        (pools("pool2d", x), pools("pool3d", x.unsqueeze(1).tile([1, 4, 1, 1, 1]))),
        (F.max_pool2d(x, 3, 2, 1, return_mask=True), F.adaptive_max_pool2d(x, 2, return_mask=True)),
    ],
    "resizes": lambda x, two: [
        resizes(f"{each}_interp_v2", x, two, [1.5, 2.0]) for each in ("nearest", "bilinear", "bicubic")
    ],
    "first_resizes": lambda x, two: [resizes(f"{each}_interp", x, two, 1.4) for each in ("nearest", "bilinear")],
    "resizes_of_other_ranks": lambda x: [
        F.interpolate(x[:, :, 0], [9], mode="linear", data_format="NCW"),
        F.interpolate(x[:, :, 0], scale_factor=2.0, mode="linear", align_mode=1, data_format="NCW"),
        F.interpolate(x.unsqueeze(1), [5, 7, 3], mode="trilinear", data_format="NCDHW"),
        F.interpolate(x.unsqueeze(1), scale_factor=2.0, mode="trilinear", align_mode=1, data_format="NCDHW"),
    ],
    "images": lambda x, y: [
        op("grid_sampler", X=x, Grid=y[:, :, :, :2], mode="nearest", padding_mode="border", align_corners=False),
        F.affine_grid(x[:, 0, :2, :3], [2, 1, 3, 4], False),
        (F.pixel_shuffle(x, 2), F.pixel_shuffle(x.transpose([0, 2, 3, 1]), 2, "NHWC"), F.pixel_unshuffle(x, 2)),
        (op("shuffle_channel", X=x, group=2), F.channel_shuffle(x, 3, "NHWC"), F.unfold(x, [2, 3], 2, 1, 2)),
        F.temporal_shift(x, 2, 0.3),
    ],
    "pads": lambda x, two: [
        (F.pad(x, [1, 0, 2, 1], value=3.0), F.pad(x, [1, 2, 0, 1], "reflect", data_format="NHWC")),
        (F.pad(x, twice(twice(two))), op("pad", X=x, paddings=[0, 0, 1, 0, 0, 2, 1, 1], pad_value=2.0)),
    ],
    "norms": lambda x: [
        batch_norm(x, is_test=True, epsilon=1e-3, momentum=0.5),
        batch_norm(x, is_test=True, use_global_stats=True, trainable_statistics=True, data_layout="NHWC"),
        (F.layer_norm(x, [6, 6], weight((36,)), weight((36,)), 1e-3), F.layer_norm(x, [6])),
        F.instance_norm(x, weight=weight((4,)), bias=weight((4,)), eps=1e-3),
        op("group_norm", X=x, Scale=weight((4,)), Bias=weight((4,)), groups=2, epsilon=0.1),
        op("group_norm", X=x, Scale=weight((6,)), Bias=weight((6,)), groups=3, data_layout="NHWC"),
    ],
    "dropout": lambda x: [
        F.dropout(x, 0.25, training=False, mode=mode) for mode in ("upscale_in_train", "downscale_in_infer")
    ],
    "products": lambda x, y, rows: [
        (
            op("matmul_v2", X=x, Y=y, trans_x=True, trans_y=True),
            op("bmm", X=x[:, 0], Y=y[:, 1]),
            op("dot", X=rows, Y=rows),
        ),
        (
            op("matmul", X=x, Y=y, transpose_X=True, transpose_Y=True, alpha=0.5),
            op("matmul", X=x, Y=y, transpose_Y=True),
        ),
        (op("mul", X=x, Y=weight((144, 3))), op("mul", X=x, Y=weight((6, 3)), x_num_col_dims=3)),
        (paddle.addmm(rows, rows, weight((6, 6)), 0.5, 2.0), paddle.einsum("nchw,ndhw->ncd", x, y)),
        op("einsum", Operands=[x, y], equation="nchw,ncwk->nhk", InnerCache=[], XShape=[]),
    ],
    "recurrent": recurrent,
    "shapes": lambda x, two: [
        (x.reshape([0, -1, 6]), x.reshape([two, -1]), x.reshape(paddle.concat([two, two - 3])), x.flatten(1, 2)),
        (op("flatten2", X=x), x.transpose([0, 2, 3, 1]), x[:, :1].squeeze(1), x[:, :1, :1].squeeze(two)),
        (x.unsqueeze([1, 3]), x.unsqueeze(two), x.unsqueeze([two]), paddle.shape(x), paddle.numel(x)),
        (x.astype("int32"), paddle.assign(x), x.flip([1, 2]), op("roll", X=x, shifts=[1, 2], axis=[1, 3])),
        (op("tril_triu", X=x, diagonal=1, lower=True), op("tril_triu", X=x, diagonal=-1, lower=False)),
    ],
    "repeats": lambda rows, two: [
        (rows.tile([2, 3]), rows.tile(twice(two)), rows.tile([two, 1]), op("expand", X=rows, expand_times=[2, 3])),
        (rows.expand([3, -1, 6]), rows.expand([two, 2, 6]), rows.expand(paddle.concat([two, two, two * 3]))),
        (
            op("expand_as_v2", X=weight((6,)), Y=rows, target_shape=[-1, 6]),
            paddle.meshgrid(rows[0], rows[1, :3]),
            rows.repeat_interleave(2, 1),
        ),
        paddle.broadcast_tensors([rows[:, :1], rows[:1]]),
    ],
    "joins": lambda x, y, two: [
        (paddle.concat([x, y], 1), paddle.concat([x, y], two), paddle.stack([x, y], 2), x.unstack(1), x.unbind(1)),
        (x.split(2, 1), x.split([1, -1], 3), x.split([two, 4], 2), x.split(3, two)),
    ],
    "slices": slices,
    "set_value": set_values,
    "indices": lambda x, rows, ids, two: [
        (x.gather(ids[0], 1), x.gather(ids[0], two), x.gather_nd(ids % 2), x.index_select(ids[0], 2)),
        (rows.index_sample(ids), rows.take_along_axis(ids, 1), F.one_hot(ids, 5), F.one_hot(ids, two * 2)),
        (rows.scatter(ids[:, 0] % 2, rows * 2, False), rows.scatter_nd_add(ids[:, :2] % 2, rows[:, 0])),
        (
            F.embedding(ids, weight((4, 3)), 1),
            op("lookup_table", W=weight((4, 3)), Ids=ids.unsqueeze(2), padding_idx=2),
        ),
        (F.sequence_mask(ids, 5, "float32"), paddle.unique(ids, True, True, True, 1, "int32")),
    ],
    "constants": lambda rows, two: [
        (rows + paddle.full([6], 0.1), paddle.full([two, 3], 7, "int64"), paddle.full(twice(two), -np.inf)),
        (paddle.full([3], two, "int32"), paddle.full_like(rows, 3, "int32"), paddle.full([two], True, "bool")),
        [
            two.astype(dtype) * -1 + paddle.full([1], value, dtype)
            for value, dtype in [(2**31 - 1, "int32"), (0.1, "float64")]
        ],
        op("fill_constant", shape=[2], dtype=INT32, value=3.0, force_cpu=True) + two,
        op(
            "fill_constant_batch_size_like",
            Input=rows,
            shape=[3, -1],
            input_dim_idx=1,
            output_dim_idx=1,
            value=2.0,
            dtype=INT64,
            str_value="2",
        ),
        (
            paddle.assign(np.float32([[1.5, 2]])) * rows[:, :2],
            paddle.assign(np.int64([2**40 + 1])) + two.astype("int64"),
        ),
        (paddle.arange(two, 9, 3, "int32"), paddle.linspace(0, 9, two * 2, "int32"), paddle.eye(2, 6, "int32") + two),
    ],
    "yolo_box": lambda x: vision.yolo_box(
        x.tile([1, 2, 1, 1]), ints([64, 48], [32, 80]), [5, 7], 2, 0.4, 8, False, None, 1.1, True, 0.4
    ),
    "suppressions": suppressions,
    "proposals": proposals,
    "coded_boxes": coded_boxes,
    "roi_align": lambda x, unit: vision.roi_align(x, boxes(unit)[0][0], ints(30, 6), (2, 3), 0.5, 2),
    "quantized": quantized,
    "simulated_quantization": simulated,
    "rarer_ops": lambda x, y, rows, ids, unit: [
        [op(kind, X=x, Y=y) for kind in ("elementwise_fmax", "elementwise_fmin", "kron")],
        (
            op("atan2", X1=x, X2=y),
            op("lerp", X=x, Y=y, Weight=unit),
            op("cumprod", X=x, dim=1),
            op("maxout", X=x, groups=2),
        ),
        (op("kthvalue", X=x, k=2, axis=1, keepdim=True), op("diag_v2", X=rows[0], offset=1), op("share_data", X=x * 2)),
        (op("inverse", Input=x + weight(np.eye(6) * 9)), op("reverse", X=x, axis=[1]), op("logit", X=unit, eps=0.2)),
        op("put_along_axis", Input=rows, Index=ids[:, :1], Value=rows[:, 5:], Axis=1, Reduce="add"),
        op("crop_tensor", X=x, shape=[1, 2, 3, 4], offsets=[1, 0, 2, 1]),
        op(
            "conv3d_transpose",
            Input=x.unsqueeze(2),
            Filter=weight((4, 2, 2, 2, 2)),
            strides=[2] * 3,
            paddings=[0, 1, 1],
        ),
        vision.roi_pool(x, boxes(unit)[0][0], ints(30, 6), (2, 3), 0.5),
        op("nms", Boxes=boxes(unit)[0][0], iou_threshold=0.5),
    ],
    "affine_channel": lambda x: [
        op("affine_channel", X=x, Scale=weight((size,)), Bias=weight((size,)), data_layout=layout)
        for size, layout in [(4, "NCHW"), (6, "NHWC")]
    ],
    "defaults": lambda x, y, rows, ids, unit: [
        each("fill_any_like gelu softmax log_softmax tril_triu reduce_amax frobenius_norm instance_norm layer_norm", x),
        (op("argsort", X=x), op("roll", X=x, shifts=[5]), op("group_norm", X=x, groups=2), op("norm", X=x, axis=1)),
        (op("eye", num_rows=6) * x, op("matmul", X=x, Y=y, alpha=2.0), op("grid_sampler", X=x, Grid=y[:, :, :, :2])),
        op("expand_as_v2", X=rows[0], target_shape=[3, 6]),
        (
            F.sequence_mask(ids),
            paddle.unique(ids),
            F.embedding(ids, weight((4, 3))),
            F.affine_grid(x[:, 0, :2, :3], [2, 1, 3, 4]),
        ),
        op("put_along_axis", Input=rows, Index=ids[:, :1], Value=rows[:, 5:], Axis=1),
        rows.scatter(ids[0, :1] % 2, rows[:1] * 2),
        op("fill_constant_batch_size_like", Input=rows, shape=[-1, 6], value=2.0) * rows,
        op("roi_align", X=x, ROIs=boxes(unit)[0][0], RoisNum=ints(30, 6)),
        op(
            "yolo_box",
            "Boxes",
            "Scores",
            X=x[:, :3].tile([1, 2, 1, 1]),
            ImgSize=ints([64, 48], [32, 80]),
            anchors=[5, 7],
        ),
        op("fake_quantize_dequantize_moving_average_abs_max", X=x, InScale=weight([2]), is_test=True),
        op("fake_quantize_range_abs_max", X=x, InScale=weight([2]), is_test=True),
        paddle.nn.SimpleRNN(6, 3)(x[:, 0])[0],
    ],
    "loop": loop,
    "branches": branches,
    "array": array,
    "appending": appending,
    "branch_that_overwrites": branch_that_overwrites,
    "view_in_a_loop": view_in_a_loop,
    "swap_in_a_loop": swap_in_a_loop,
    "assign_over_a_view": assign_over_a_view,
    "names_used_again": names_used_again,
}

# These mean something else in the new IR, or are not known to mean the same.
LEFT_IN_THE_OLD_IR = {
    "power_from_a_tensor": lambda unit: op("pow", X=unit, FactorTensor=weight([3]), factor=1.0),
    "one_hot_of_integers": lambda ids: op("one_hot_v2", X=ids, depth=4, dtype=INT32),
    "constant_that_float32_rounds": lambda ids: op(
        "fill_constant", ShapeTensor=paddle.shape(ids), dtype=INT64, value=2.0**24, str_value=str(2**24 + 1)
    ),
    "index_from_a_tensor_with_steps": lambda x, two: op(
        "strided_slice",
        Input=x,
        axes=[1],
        StartsTensorList=[two - 1],
        EndsTensorList=[two],
        starts=[-1],
        ends=[-1],
        strides=[1],
        decrease_axis=[1],
        infer_flags=[-1],
    ),
    "flatten_at_another_axis": lambda x: op("flatten2", X=x, axis=2),
    "product_of_flattened_weights": lambda x: op("mul", X=x, Y=weight((6, 6, 3)), x_num_col_dims=2, y_num_col_dims=2),
    "unique_as_it_appears": lambda ids: op("unique", "Out", "Index", X=ids.flatten(), dtype=INT32),
    "state": state,
    "unknown_op_in_a_branch": unknown_op_in_a_branch,
}
