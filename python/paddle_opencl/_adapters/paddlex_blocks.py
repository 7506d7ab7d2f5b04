"""PaddleX gives PaddleOCR-VL one block of a page at a time. Here it gets many, which paddlex_generate.py decodes
together."""

from typing import Any

from paddle_opencl._adapters._patching import Function, StandIn, lies_here, wraps

BLOCKS = "opencl_blocks"  # the key of a batch's inputs, as an iterator over those of each block
BLOCKS_AT_ONCE = 32


def takes_blocks(predictor: Any) -> bool:
    model = predictor.infer
    return type(model).__name__ == "PaddleOCRVLForConditionalGeneration" and lies_here(model.lm_head.weight)


def apply() -> None:
    from paddlex.inference.models.doc_vlm.predictor import DocVLMLocalPredictor

    @wraps(DocVLMLocalPredictor, "_build")
    def build(original: Function, predictor: Any, **kwargs: Any) -> Any:
        predictor.infer, processor = original(predictor, **kwargs)
        if takes_blocks(predictor):
            predictor.batch_sampler.batch_size = 1  # or PaddleX would warn that it lowers it
        return predictor.infer, processor

    @wraps(DocVLMLocalPredictor, "__init__")
    def init(original: Function, predictor: Any, *args: Any, **kwargs: Any) -> None:
        original(predictor, *args, **kwargs)
        if takes_blocks(predictor):
            wanted = kwargs.get("batch_size", -1)
            predictor.batch_sampler.batch_size = BLOCKS_AT_ONCE if wanted == -1 else wanted

    @wraps(DocVLMLocalPredictor, "process")
    def process(original: Function, predictor: Any, data: list[Any], *args: Any, **kwargs: Any) -> Any:
        if len(data) == 1 or not takes_blocks(predictor):
            return original(predictor, data, *args, **kwargs)
        processor = predictor.processor

        def preprocess(blocks: list[Any], **options: Any) -> dict[str, Any]:
            inputs = (processor.preprocess([each], **options) for each in blocks)
            return {BLOCKS: map(predictor._switch_inputs_to_device, inputs)}

        apart = StandIn(processor, preprocess=preprocess)
        return original(StandIn(predictor, processor=apart), data, *args, **kwargs)
