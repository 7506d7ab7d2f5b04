"""Networks with the layers and sizes of some that users run. Only their shapes matter."""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional


def convolution(
    inputs: int, outputs: int, taps: int = 1, stride: object = 1, groups: int = 1, activation: type = nn.Swish
) -> nn.Layer:
    layer = nn.Conv2D(inputs, outputs, taps, stride, taps // 2, groups=groups, bias_attr=False)
    return nn.Sequential(layer, nn.BatchNorm2D(outputs), activation())


class Residual(nn.Sequential):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class SqueezeExcite(nn.Sequential):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        squeeze, excite = nn.Conv2D(channels, channels // 4, 1), nn.Conv2D(channels // 4, channels, 1)
        super().__init__(nn.AdaptiveAvgPool2D(1), squeeze, nn.ReLU(), excite, nn.Hardsigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


class CrossStage(nn.Layer):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        half = outputs // 2
        deep = (Residual(convolution(half, half, 3), convolution(half, half, 3)) for _ in range(blocks))
        self.short, self.long = convolution(inputs, half), nn.Sequential(convolution(inputs, half), *deep)
        self.join = nn.Sequential(SqueezeExcite(outputs), convolution(outputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.join(paddle.concat([self.short(x), self.long(x)], 1))


class Yolo(nn.Layer):  # type: ignore[misc]
    """Like PP-YOLOE-s: a backbone of cross-stage blocks, a feature pyramid, and boxes as distributions."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(convolution(3, 16, 3, 2), convolution(16, 16, 3), convolution(16, 32, 3))
        self.stages = nn.LayerList(
            nn.Sequential(convolution(width, 2 * width, 3, 2), CrossStage(2 * width, 2 * width, blocks))
            for width, blocks in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.necks = nn.LayerList([CrossStage(2048, 384, 1), CrossStage(640, 192, 1), CrossStage(320, 96, 1)])
        self.heads = nn.LayerList(
            nn.Sequential(SqueezeExcite(width), convolution(width, width), nn.Conv2D(width, 80 + 4 * 17, 3, padding=1))
            for width in (384, 192, 96)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        top = levels.pop()
        x = paddle.concat([top, *(functional.max_pool2d(top, side, 1, side // 2) for side in (5, 9, 13))], 1)
        found: list[Tensor] = []
        for neck, head in zip(self.necks, self.heads):
            x = neck(paddle.concat([functional.interpolate(x, scale_factor=2), levels.pop()], 1) if found else x)
            found.append(head(x).flatten(2))
        scores, sides = paddle.concat(found, 2).split([80, 4 * 17], 1)
        chances = functional.softmax(sides.reshape([0, 4, 17, -1]), 2)
        return scores.sigmoid(), (chances * paddle.arange(17.0).unsqueeze(1)).sum(2)


def lcnet_stages(widths: list[int], strides: list[object]) -> list[nn.Layer]:
    """PP-LCNetV3's four, after its stem."""

    def block(inputs: int, outputs: int, taps: int, stride: object, excites: bool) -> nn.Layer:
        spatial = convolution(inputs, inputs, taps, stride, inputs, nn.Hardswish)
        gate = [SqueezeExcite(inputs)] if excites else []
        return nn.Sequential(spatial, *gate, convolution(inputs, outputs, activation=nn.Hardswish))

    return [
        nn.Sequential(
            block(widths[i], widths[i + 1], taps, strides[i], i == 3),
            *(block(widths[i + 1], widths[i + 1], taps, 1, False) for _ in range(more)),
        )
        for i, (taps, more) in enumerate([(3, 1), (3, 1), (5, 4), (5, 3)])
    ]


class TextDetector(nn.Layer):  # type: ignore[misc]
    """Like PP-OCRv5's mobile one."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 48, 96, 192, 384]
        self.stem = nn.Sequential(convolution(3, 16, 3, 2), convolution(16, 16, 3, 1, 16), convolution(16, 32))
        self.stages = nn.LayerList(lcnet_stages(widths, [2] * 4))
        self.inlets = nn.LayerList(nn.Sequential(nn.Conv2D(each, 96, 1), SqueezeExcite(96)) for each in widths[1:])
        self.outlets = nn.LayerList(nn.Conv2D(96, 24, 3, padding=1) for _ in self.stages)
        enlarge = nn.Conv2DTranspose(24, 24, 2, 2), nn.BatchNorm2D(24), nn.ReLU(), nn.Conv2DTranspose(24, 1, 2, 2)
        self.head = nn.Sequential(convolution(96, 24, 3, activation=nn.ReLU), *enlarge, nn.Sigmoid())

    def forward(self, image: Tensor) -> Tensor:
        x, levels = self.stem(image), []
        for stage, inlet in zip(self.stages, self.inlets):
            x = stage(x)
            levels.append(inlet(x))
        for i in 2, 1, 0:
            levels[i] = levels[i] + functional.interpolate(levels[i + 1], scale_factor=2)
        maps = [outlet(level) for outlet, level in zip(self.outlets, levels)]
        enlarged = [functional.interpolate(maps[i], scale_factor=2**i) for i in (3, 2, 1)]
        return self.head(paddle.concat([*enlarged, maps[0]], 1))


class TextRecogniser(nn.Layer):  # type: ignore[misc]
    """Like PP-OCRv5's mobile one."""

    def __init__(self) -> None:
        super().__init__()
        stages = lcnet_stages([32, 64, 128, 240, 480], [1, (2, 1), (1, 2), (2, 1)])
        self.backbone = nn.Sequential(convolution(3, 32, 3, 2), *stages, nn.AvgPool2D((6, 2)), convolution(480, 120))
        layer = nn.TransformerEncoderLayer(120, 8, 240, activation="swish", normalize_before=True)
        self.head = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Linear(120, 18385), nn.Softmax())

    def forward(self, lines: Tensor) -> Tensor:
        return self.head(self.backbone(lines).flatten(2).transpose([0, 2, 1]))


class VisionTransformer(nn.Layer):  # type: ignore[misc]
    """ViT-B/16."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2D(3, 768, 16, 16)
        self.first, self.positions = self.create_parameter([1, 1, 768]), self.create_parameter([197, 768])
        layer = nn.TransformerEncoderLayer(768, 12, 3072, 0, "gelu", normalize_before=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 12, nn.LayerNorm(768)), nn.Linear(768, 1000)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).transpose([0, 2, 1]).astype(self.first.dtype)
        tokens = paddle.concat([self.first.expand([patches.shape[0], 1, 768]), patches], 1)
        return self.head(self.encoder(tokens + self.positions)[:, 0])
