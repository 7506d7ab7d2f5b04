"""PaddleFormers' `generate()` with the decoder, beside its own eager layers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import paddle
import pytest
from paddleformers.generation import LogitsProcessorList
from paddleformers.utils import downloader

import paddle_opencl
from models import language_model
from paddle_opencl.llm import Decoder, Request
from random_models import llama, mixture, write_decoder

downloader.DOWNLOAD_CHECK = True  # or it would send a usage report
SCALED = {"factor": 4.0, "original_max_position_embeddings": 512}
FORMS = {
    "llama": {},
    "biases": {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
    "linear": {"rope_scaling": {"rope_type": "linear", "factor": 3.0}},
    "llama3": {"rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **SCALED}},
    "yarn": {"rope_scaling": {"rope_type": "yarn", **SCALED}},
    "ernie": {"model_type": "ernie4_5"},
    "experts": mixture(8, 32, 3, shared=2),
    "sigmoid_experts": mixture(4, 32, 2, shared=0) | {"scoring_func": "sigmoid", "moe_norm_gate_logits": False},
}
WORDS = np.random.default_rng(0).integers(3, 96, (3, 40))
MASK = (np.arange(40) >= np.array([[0], [39], [17]])).astype("int64")


def load(folder, form="llama", dtype="float32"):
    from paddleformers.transformers import Ernie4_5_MoeForCausalLM, Ernie4_5ForCausalLM, LlamaForCausalLM

    settings = {"tie_word_embeddings": False, "pad_token_id": 0, "eos_token_id": 2} | FORMS[form]
    write_decoder(folder, llama(64, 96, 2, 4, 2, 96, **settings))
    kinds = {"ernie4_5": Ernie4_5ForCausalLM, "ernie4_5_moe": Ernie4_5_MoeForCausalLM}
    return kinds.get(settings.get("model_type"), LlamaForCausalLM).from_pretrained(
        str(folder), dtype=dtype, convert_from_hf=True, load_checkpoint_format="flex_checkpoint"
    )


@pytest.fixture
def model(tmp_path):
    return load(tmp_path)


@contextmanager
def eager():
    paddle_opencl.fusions.remove("generate")
    try:
        yield
    finally:
        paddle_opencl.fusions.add("generate")


def passes():
    return paddle_opencl.stats()["launches"].get("opencl_decoder_attend", 0)


def generated(model, words=WORDS, **options):
    paddle.seed(1)
    options = {name: paddle.to_tensor(each) if isinstance(each, np.ndarray) else each for name, each in options.items()}
    tokens, scores = model.generate(paddle.to_tensor(words), **{"max_new_tokens": 12} | options)
    return tokens.tolist(), scores.astype("float32").numpy()


def searched(model, processor, count, **options):
    """`generate` fails on any processor of the caller's."""
    with paddle.no_grad():
        model.greedy_search(paddle.to_tensor(WORDS), LogitsProcessorList([processor]), 40 + count, 0, None, **options)


def same_as_eager(model, takes_over=True, **options):
    before = passes()
    with eager():
        expected, expected_scores = generated(model, **options)
    assert passes() == before
    tokens, scores = generated(model, **options)
    assert (tokens, passes() > before) == (expected, takes_over)
    np.testing.assert_allclose(scores, expected_scores, 1e-4, 1e-5)
    return tokens


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_eager_tokens_alone_and_padded_and_so_does_its_folder(form, tmp_path):
    model = load(tmp_path, form)
    together = same_as_eager(model, attention_mask=MASK, min_new_tokens=12)
    assert same_as_eager(model, words=WORDS[2:, 17:], min_new_tokens=12) == together[2:]
    (expected,) = same_as_eager(model, words=WORDS[:1])
    (decoder := Decoder(tmp_path)).add(request := Request(WORDS[0], 12))
    list(decoder.run())
    assert request.answer == expected


@pytest.mark.parametrize(
    "options",
    [
        {"words": WORDS * MASK},
        {"words": np.tile(WORDS, 9), "attention_mask": np.tile(MASK, 9), "max_new_tokens": 3},
        {"words": WORDS[:, :2], "max_new_tokens": 140, "min_new_tokens": 140},
        {"position_ids": np.tile(np.arange(5, 85, 2), (3, 1))},
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "trunc_input": False, "use_cache": False},
        {"eos_token_id": list(range(10, 30)), "token_type_ids": 0 * WORDS},
        {"decode_strategy": "sampling", "top_k": 20, "top_p": 0.8, "temperature": 0.7, "num_return_sequences": 2},
    ],
    ids=["padding", "pieces", "growth", "positions", "penalties", "stops", "sampling"],
)
def test_options_are_honoured(model, options):
    same_as_eager(model, **options)


def test_streamers_and_processors_see_what_they_do_eagerly(model):
    class Watcher(list):
        def put(self, tokens):
            self.append(tokens)

        def end(self):
            self.append(paddle.zeros([1]))

        def __call__(self, input_ids, logits):
            self.append(logits)
            return logits

    seen, expected = Watcher(), Watcher()
    searched(model, seen, 12, streamer=seen)
    with eager():
        searched(model, expected, 12, streamer=expected)
    assert len(seen) == len(expected) > 12
    for found, wanted in zip(seen, expected):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), 1e-4, 1e-5)


def test_it_sees_a_training_step_and_lora(model):
    from paddleformers.peft import LoRAConfig, LoRAModel

    answers, words = [same_as_eager(model)], paddle.to_tensor(WORDS)
    model(words, labels=words, return_dict=True).loss.backward()
    paddle.optimizer.SGD(1.0, model.parameters()).step()
    answers.append(same_as_eager(model))
    tuned = LoRAModel(
        model, LoRAConfig(target_modules=[".*q_proj.*", ".*up_proj.*", ".*down_proj.*"], r=4, dtype="float32")
    )
    for name, weight in tuned.named_parameters():
        if "lora_B" in name:
            weight.set_value(paddle.randn(weight.shape))
    answers.append(same_as_eager(tuned))
    assert answers[0] != answers[1] != answers[2]


def hooked(model):
    model.model.layers[1].mlp.register_forward_post_hook(lambda layer, inputs, output: 3 * output)


def patched(model):
    model.model.norm.forward = lambda x: x


def replaced(model):
    model.model.layers[0].self_attn.o_proj = paddle.nn.Identity()


def dropping(model):
    model.train()
    model.config.attention_dropout = 0.5


@pytest.mark.parametrize("change", [hooked, patched, replaced, dropping])
def test_it_steps_aside_for_a_model_that_it_does_not_know(model, change):
    change(model)
    same_as_eager(model, takes_over=False)


@pytest.mark.parametrize("options", [{"attention_mask": MASK[:, ::-1].copy()}, {"output_hidden_states": True}])
def test_it_steps_aside_for_other_options(model, options):
    same_as_eager(model, takes_over=False, **options)


def test_in_bfloat16_it_is_no_further_from_float32_than_eager_mode(model, tmp_path):
    def scores(model):
        found = []
        searched(model, lambda _, scores: found.append(scores) or scores, 1)
        return found[0].astype("float32").numpy()

    exact, narrow = scores(model), load(tmp_path, dtype="bfloat16")
    with eager():
        eager_error = np.linalg.norm(scores(narrow) - exact)
    assert 0 < np.linalg.norm(scores(narrow) - exact) <= eager_error


def test_loading_leaves_no_free_blocks(tmp_path):
    paddle.empty([1 << 22])
    model = load(tmp_path, "biases")
    reserved = paddle.device.memory_reserved()
    paddle.device.empty_cache()
    assert paddle.device.memory_reserved() == reserved
    assert type(model).__name__ == "LlamaForCausalLM"


def test_threads_generate_side_by_side(model):
    def tokens(row):
        return generated(model, WORDS[row % 3, None], decode_strategy="greedy_search")[0]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(tokens, range(12))) == list(map(tokens, range(3))) * 4


@pytest.mark.full
def test_smollm2_gives_eager_tokens_alone_and_padded():
    model, words = language_model(), 100 + 37 * WORDS
    same_as_eager(model, words=words[:1], decode_strategy="greedy_search", max_new_tokens=48)
    same_as_eager(model, words=words, attention_mask=MASK, decode_strategy="greedy_search", max_new_tokens=24)


def test_it_steps_aside_for_experts_that_drop_tokens(tmp_path):
    model = load(tmp_path, "experts")
    model.model.layers[1].mlp.gate.cap = [4, 4, 4]
    same_as_eager(model, takes_over=False)
