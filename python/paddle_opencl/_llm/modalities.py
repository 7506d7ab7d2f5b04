"""ERNIE-4.5-VL gives the tokens of text and those of pictures to different experts."""

import numpy as np
import paddle
from paddle import Tensor

from paddle_opencl._llm.model import Layer
from paddle_opencl.ops import text_image_gather_scatter, text_image_index_out


class Modalities:
    """Of the tokens of one pass."""

    def __init__(self, in_pictures: np.ndarray) -> None:
        self.counts = np.bincount(in_pictures, minlength=2).tolist()
        self.types = paddle.assign(in_pictures.astype("int32"))
        self.ranks = paddle.zeros_like(self.types), paddle.zeros_like(self.types)
        text_image_index_out(self.types, *self.ranks)

    def feed_forward(self, layer: Layer, x: Tensor) -> None:
        """Adds its result to x."""
        text, pictures = (paddle.empty([count, x.shape[1]], x.dtype) for count in self.counts)
        text_image_gather_scatter(x, text, pictures, self.types, *self.ranks, is_scatter=True)
        if text.size:
            text = layer.feed_forward(text, layer.feed_forward_norm, onto=text)
        pictures = (layer.for_pictures or layer.feed_forward)(pictures, layer.feed_forward_norm, onto=pictures)
        text_image_gather_scatter(x, text, pictures, self.types, *self.ranks, is_scatter=False)
