"""The ops that survive translation, each with the inputs that it may have and the attributes that may differ from their
defaults. `@` marks an attribute that is a tensor, `[]` an array of tensors, and `in_place` an output that is an input.

test_old_models.py runs every word here in both IRs against Paddle's CPU, and fails for one that it has not run.
"""

GROUPS = {
    (
        "abs acos asin assign atan bitwise_not broadcast_tensors ceil cos cosh erf exp expm1 floor hard_swish "
        "isfinite_v2 isinf_v2 isnan_v2 log log10 log1p log2 logical_not logsigmoid mean meshgrid reciprocal relu "
        "relu6 round rsqrt share_data sigmoid sign silu sin sinh softsign sqrt square sum swish tan tanh tanh_shrink "
        "trunc"
    ): "X",
    "addmm": "Alpha Beta Input X Y",
    "affine_grid": "Theta align_corners output_shape",
    "arg_max arg_min": "@axis X axis dtype flatten keepdims",
    "argsort": "X axis descending",
    "assign_value": "dtype shape values",
    "atan2": "X1 X2",
    "batch_norm": (
        "Bias Mean Scale Variance X data_layout epsilon in_place is_test momentum trainable_statistics use_global_stats"
    ),
    "bicubic_interp_v2 nearest_interp_v2": (
        "OutSize Scale SizeTensor X align_corners align_mode data_layout interp_method out_d out_h out_w scale"
    ),
    "bilinear_interp_v2": "OutSize Scale SizeTensor X align_corners align_mode data_layout out_d out_h out_w scale",
    (
        "bitwise_and bitwise_or bitwise_xor bmm dot elementwise_add elementwise_div elementwise_floordiv "
        "elementwise_fmax elementwise_fmin elementwise_max elementwise_min elementwise_mod elementwise_mul "
        "elementwise_pow elementwise_sub equal greater_equal greater_than kron less_equal less_than logical_and "
        "logical_or logical_xor not_equal"
    ): "X Y",
    "box_coder": "PriorBox PriorBoxVar TargetBox axis box_normalized code_type variance",
    "brelu": "X t_max t_min",
    "cast": "X in_dtype out_dtype",
    "celu elu leaky_relu": "X alpha",
    "channel_shuffle": "X data_format groups",
    "clip": "Max Min X max min",
    "concat": "AxisTensor X axis",
    "conditional_block": "Cond Input Input[] is_scalar_condition sub_block",
    "conv2d conv3d depthwise_conv2d": "Filter Input data_format dilations groups padding_algorithm paddings strides",
    "conv2d_transpose depthwise_conv2d_transpose": (
        "Filter Input data_format dilations groups output_padding output_size padding_algorithm paddings strides"
    ),
    "conv3d_transpose": "Filter Input paddings strides",
    "crop_tensor": "X offsets shape",
    "cumprod": "X dim",
    "cumsum": "@axis X axis exclusive flatten reverse",
    "deformable_conv": "Filter Input Mask Offset deformable_groups dilations groups im2col_step paddings strides",
    "dequantize_linear quantize_linear": (
        "InAccum InState Scale X ZeroPoint bit_length only_observer qmax qmin quant_axis round_type"
    ),
    "diag_v2": "X offset",
    "distribute_fpn_proposals": "FpnRois RoisNum max_level min_level pixel_offset refer_level refer_scale",
    "dropout": "X dropout_implementation dropout_prob is_test",
    "einsum": "Operands equation",
    "expand_as_v2": "X Y target_shape",
    "expand_v2": "Shape X expand_shapes_tensor shape",
    "eye": "dtype num_columns num_rows",
    "fake_channel_wise_dequantize_max_abs": "Scales X quant_axis quant_bits x_num_col_dims",
    "fake_channel_wise_quantize_dequantize_abs_max": "X bit_length quant_axis round_type",
    "fake_dequantize_max_abs": "Scale X max_range",
    "fake_quantize_abs_max fake_quantize_dequantize_abs_max": "X bit_length round_type",
    "fake_quantize_dequantize_moving_average_abs_max fake_quantize_moving_average_abs_max": (
        "InAccum InScale InState X bit_length in_place is_test moving_rate round_type"
    ),
    "fake_quantize_range_abs_max": "InScale Iter X bit_length in_place is_test round_type window_size",
    "feed fetch": "X col",
    "fill_any_like": "X dtype value",
    "fill_constant": "ShapeTensor ShapeTensorList ValueTensor dtype shape str_value value",
    "fill_constant_batch_size_like": "Input dtype input_dim_idx output_dim_idx shape str_value value",
    "flatten_contiguous_range": "X start_axis stop_axis",
    "flip log_softmax reverse softmax stack transpose2 unbind": "X axis",
    "frobenius_norm reduce_all reduce_amax reduce_amin reduce_any": "X dim keep_dim",
    "gather": "Axis Index X axis",
    "gather_nd index_sample": "Index X",
    "gelu": "X approximate",
    "generate_proposals_v2": (
        "Anchors BboxDeltas ImShape Scores Variances eta min_size nms_thresh pixel_offset post_nms_topN pre_nms_topN"
    ),
    "grid_sampler": "Grid X align_corners mode padding_mode",
    "group_norm": "Bias Scale X data_layout epsilon groups",
    "hard_shrink mish thresholded_relu": "X threshold",
    "hard_sigmoid": "X offset slope",
    "increment": "X in_place step",
    "index_select": "Index X dim",
    "instance_norm": "Bias Scale X epsilon",
    "inverse shape size": "Input",
    "kthvalue": "X axis k keepdim",
    "layer_norm": "Bias Scale X begin_norm_axis epsilon",
    "lerp": "Weight X Y",
    "linear_interp_v2 trilinear_interp_v2": "X align_corners align_mode interp_method out_d out_h out_w scale",
    "linspace": "Num Start Stop dtype",
    "lod_array_length": "X[]",
    "logit": "X eps",
    "logsumexp": "X axis keepdim",
    "lookup_table_v2": "Ids W padding_idx",
    "masked_select select_input": "Mask X",
    "matmul": "X Y alpha transpose_X transpose_Y",
    "matmul_v2": "X Y trans_x trans_y",
    "matrix_nms": (
        "BBoxes Scores background_label gaussian_sigma keep_top_k nms_top_k normalized post_threshold score_threshold "
        "use_gaussian"
    ),
    "max_pool2d_with_index": "X adaptive ksize paddings strides",
    "maxout": "X groups",
    "moving_average_abs_max_scale": "InAccum InState X in_place is_test moving_rate",
    "multiclass_nms3": (
        "BBoxes RoisNum Scores background_label keep_top_k nms_eta nms_threshold nms_top_k normalized score_threshold"
    ),
    "nms": "Boxes iou_threshold",
    "norm": "X axis epsilon is_test",
    "one_hot_v2": "X depth depth_tensor",
    "p_norm": "X asvector axis epsilon keepdim porder",
    "pad": "X pad_value paddings",
    "pad3d": "Paddings X data_format mode paddings value",
    "pixel_shuffle": "X data_format upscale_factor",
    "pixel_unshuffle": "X downscale_factor",
    "pool2d pool3d": (
        "X adaptive ceil_mode data_format exclusive global_pooling ksize padding_algorithm paddings pooling_type "
        "strides"
    ),
    "pow": "X factor",
    "prelu": "Alpha X data_format mode",
    "prior_box": (
        "Image Input aspect_ratios clip flip max_sizes min_max_aspect_ratios_order min_sizes offset step_h step_w "
        "variances"
    ),
    "put_along_axis": "Axis Index Input Reduce Value",
    "range": "End Start Step",
    "read_from_array": "I X[]",
    "reduce_max reduce_mean reduce_min reduce_prod": "@dim X dim keep_dim",
    "reduce_sum": "@dim X dim in_dtype keep_dim out_dtype",
    "repeat_interleave": "Repeats X dim",
    "reshape2": "Shape ShapeTensor X shape",
    "rnn": (
        "Input PreState SequenceLength WeightList dropout_prob hidden_size input_size is_bidirec is_test mode "
        "num_layers"
    ),
    "roi_align": "ROIs RoisNum X aligned pooled_height pooled_width sampling_ratio spatial_scale",
    "roi_pool": "ROIs RoisNum X pooled_height pooled_width spatial_scale",
    "roll": "X axis shifts",
    "scale": "ScaleTensor X bias bias_after_scale scale",
    "scatter": "Ids Updates X overwrite",
    "scatter_nd_add": "Index Updates X",
    "selu": "X alpha scale",
    "sequence_mask": "X maxlen out_dtype",
    "set_value": (
        "EndsTensorList Input StartsTensorList StepsTensorList ValueTensor axes decrease_axes dtype ends in_place "
        "none_axes shape starts steps values"
    ),
    "slice": (
        "EndsTensor EndsTensorList Input Input[] StartsTensor StartsTensorList axes decrease_axis ends infer_flags "
        "starts"
    ),
    "softplus": "X beta threshold",
    "softshrink": "X lambda",
    "split": "AxisTensor SectionsTensorList X axis num sections",
    "squeeze2": "@axes X axes",
    "stanh": "X scale_a scale_b",
    "strided_slice": (
        "EndsTensor EndsTensorList Input StartsTensor StartsTensorList StridesTensor StridesTensorList axes ends "
        "infer_flags starts strides"
    ),
    "take_along_axis": "Axis Index Input",
    "temporal_shift": "X seg_num shift_ratio",
    "tensor_array_to_tensor": "X[] axis use_stack",
    "tile": "RepeatTimes X repeat_times repeat_times_tensor",
    "top_k_v2": "K X axis k largest sorted",
    "tril_triu": "X diagonal lower",
    "unfold": "X dilations kernel_sizes paddings strides",
    "unique": "X axis dtype is_sorted return_counts return_index return_inverse",
    "unsqueeze2": "AxesTensor AxesTensorList X axes",
    "unstack": "X axis num",
    "where": "Condition X Y",
    "where_index": "Condition",
    "while": "Condition X X[] in_place is_test sub_block",
    "write_to_array": "I X",
    "yolo_box": (
        "ImgSize X anchors class_num clip_bbox conf_thresh downsample_ratio iou_aware iou_aware_factor scale_x_y"
    ),
}
KNOWN = {kind: set(words.split()) for kinds, words in GROUPS.items() for kind in kinds.split()}
