"""`paddle_opencl.llm` on small models with random weights."""

import gc
import json
from unittest.mock import patch

import numpy as np
import paddle
import pytest

import paddle_opencl
from llm.reference import is_greedy, scores_of
from paddle_opencl._llm import cache
from paddle_opencl._llm.reader import Piece, in_a_row
from paddle_opencl.llm import Decoder, Request
from random_models import llama, mixture, write_decoder

BIASES = {"attention_bias": True, "mlp_bias": True}
PLAIN = llama(64, 96, 2, 4, 2, 128, tie_word_embeddings=False)
FORMS = {
    "plain": PLAIN,
    "biases": llama(64, 96, 2, 4, 4, 128, **BIASES),
    "ernie": llama(64, 96, 2, 4, 1, 128, model_type="ernie4_5", head_dim=32, tie_word_embeddings=False),
    "experts": llama(64, 96, 3, 4, 2, 128, **mixture(8, 32, 3, shared=2)),
    "odd_sizes": llama(48, 80, 2, 4, 2, 102, **BIASES),
}


def prompts(*lengths):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 100, each).tolist() for each in lengths]


def answered(decoder, requests):
    for request in requests:
        decoder.add(request)
    return list(decoder.run())


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my model")
    return folder, write_decoder(folder, PLAIN)


@pytest.mark.parametrize("form", FORMS)
def test_greedy_tokens_are_the_definitions_in_a_batch_that_changes(form, tmp_path):
    weights = write_decoder(tmp_path, FORMS[form])
    requests = [Request(prompt, 4 + 7 * i) for i, prompt in enumerate(prompts(1, 33, 5, 2, 30, 64))]
    answered(Decoder(tmp_path, batch=4), requests)
    assert [len(each.answer) for each in requests] == [each.max_tokens for each in requests]
    assert all(is_greedy(FORMS[form], weights, each) for each in requests)


@pytest.mark.parametrize(
    ("form", "precision", "limit"),
    [
        pytest.param("biases", "float32", 1e-5, marks=pytest.mark.engine),
        ("biases", "bfloat16", 0.02),
        ("biases", "int8", 0.03),
        pytest.param("biases", "int4", 0.3, marks=pytest.mark.engine),
        ("odd_sizes", "int8", 0.03),
    ],
)
def test_scores_are_near_the_definitions_for_any_number_of_rows(form, precision, limit, tmp_path):
    weights, (tokens,) = write_decoder(tmp_path, FORMS[form]), prompts(24)
    reader, sequence = Decoder(tmp_path, precision)._reader, cache.Sequence()
    expected = scores_of(FORMS[form], weights, tokens)
    assert reader.reserve(sequence, len(tokens))
    for count in (13, 5, 2, 1, 1, 1):
        rows = slice(sequence.length, sequence.length + count)
        x = reader.model.embed(paddle.to_tensor(tokens[rows]))
        found = reader.read([Piece(sequence, in_a_row(rows.start, count))], x, every_token=True).numpy()
        assert np.linalg.norm(found - expected[rows]) < limit * np.linalg.norm(expected[rows])


def test_a_long_prompt_is_read_in_pieces_while_the_others_go_on(plain):
    short, long = requests = [Request(prompt, 5) for prompt in prompts(3, 1100)]
    order = answered(Decoder(plain[0]), requests)
    assert order[:3] == [short] * 3
    assert long in order[3:5]
    assert all(is_greedy(PLAIN, plain[1], each) for each in requests)


def test_perplexity(plain):
    (tokens,) = prompts(600)
    scores = scores_of(PLAIN, plain[1], tokens[:-1])
    losses = np.log(np.exp(scores).sum(-1)) - scores[np.arange(599), tokens[1:]]
    assert Decoder(plain[0]).perplexity(tokens) == pytest.approx(np.exp(losses.mean()), 1e-5)


def test_requests_take_turns_in_a_full_cache_and_one_that_never_fits_fails_alone(plain):
    requests = [Request(prompt, 40) for prompt in prompts(30, 200, 31, 100, 20)]
    answered(Decoder(plain[0], capacity=128), requests)
    assert [len(each.answer) for each in requests] == [40, 0, 40, 29, 40]
    assert [str(each.error) for each in requests if each.error] == [
        f"The cache cannot grow to hold this request's {count} tokens" for count in (200, 129)
    ]
    assert all(each.done and is_greedy(PLAIN, plain[1], each) for each in requests if each.answer)


def test_a_device_without_memory_fails_only_the_request_that_needs_more(plain, monkeypatch):
    def empty(shape, dtype, plain_empty=paddle.empty):
        return plain_empty([1 << 40] if len(shape) == 5 and shape[1] > 3 else shape, dtype)

    monkeypatch.setattr(paddle, "empty", empty)
    requests = [Request(prompt, 5) for prompt in prompts(10, 150, 70)]
    answered(Decoder(plain[0]), requests)
    assert [(len(each.answer), type(each.error)) for each in requests] == [
        (5, type(None)),
        (0, MemoryError),
        (5, type(None)),
    ]


def test_an_answer_ends_at_a_stop_token_or_with_the_context(tmp_path):
    write_decoder(tmp_path, PLAIN | {"max_position_embeddings": 20})
    answered(Decoder(tmp_path), [free := Request([1, 2, 3])])
    assert len(free.answer) == 17
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [999, free.answer[4]]}))
    answered(Decoder(tmp_path), [stopped := Request([1, 2, 3]), unstopped := Request([1, 2, 3], stop_tokens=())])
    assert (stopped.answer, unstopped.answer) == (free.answer[: free.answer.index(free.answer[4]) + 1], free.answer)


def test_a_run_goes_on_after_an_interrupt(plain):
    (decoder := Decoder(plain[0])).add(request := Request([1, 2, 3], 6))
    next(decoder.run())
    with patch("paddle_opencl._llm.scheduler.draw", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        next(decoder.run())
    with pytest.raises(ValueError, match="added already"):
        decoder.add(request)
    assert len(list(decoder.run())) == 5
    assert is_greedy(PLAIN, plain[1], request)


def test_draws_follow_the_chances_and_the_seed(plain):
    decoder = Decoder(plain[0], batch=500)

    def drawn(seed):
        paddle.seed(seed)
        answered(decoder, requests := [Request([7], 1, 0.5 * bool(i), 0.6) for i in range(500)])
        return [each.answer[0] for each in requests]

    tokens, chances = drawn(1), np.exp(2 * scores_of(PLAIN, plain[1], [7])[0])
    order = np.argsort(-chances)
    nucleus = order[: np.searchsorted(np.cumsum(chances[order]), 0.6 * chances.sum()) + 1]
    assert tokens[0] == order[0]
    assert set(tokens) <= set(nucleus)
    assert (
        np.abs(np.bincount(tokens, minlength=128)[nucleus] / 500 - chances[nucleus] / chances[nucleus].sum()).max()
        < 0.07
    )
    assert tokens == drawn(1) != drawn(2)


def test_a_step_reads_back_once_and_many_requests_leave_memory_flat(plain):
    decoder, used = Decoder(plain[0]), []
    before = paddle_opencl.stats()["read_backs"]
    answered(decoder, [Request([1, 2], 9, temperature=1)])
    assert paddle_opencl.stats()["read_backs"] - before == 9
    for _ in range(4):
        answered(decoder, [Request(each, 1 + len(each) % 5) for each in prompts(*[1 + i % 40 for i in range(500)])])
        gc.collect()
        used.append((paddle.device.memory_allocated(), len(gc.get_objects())))
    assert used[-1][0] == used[1][0]
    assert used[-1][1] < used[1][1] + 50


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request([]), "has 0 tokens"),
        (Request([1] * 2048), "has 2048 tokens, but a context of 2048 takes 1 to 2047"),
        (Request([1, 128]), "token 128, but the model has 128"),
        (Request([1], 0), "max_tokens"),
        (Request([1], temperature=float("nan")), "temperature"),
    ],
)
def test_a_bad_request_is_refused(plain, request_, message):
    with pytest.raises(ValueError, match=message):
        Decoder(plain[0]).add(request_)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "type 'gpt2'"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"moe_group_experts": True}, "another way to choose experts"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantised already"),
        ({"rope_scaling": {"rope_type": "dynamic"}}, "type 'dynamic'"),
        ({"num_hidden_layers": 3}, "No safetensors file .* has model.layers.2"),
        ({"intermediate_size": 64}, r"gate_proj.weight has \[64, 64\] floats, but it is .*\[96, 64\]"),
    ],
)
def test_a_model_that_cannot_be_read_is_refused(change, message, tmp_path):
    write_decoder(tmp_path, PLAIN)
    (tmp_path / "config.json").write_text(json.dumps(PLAIN | change))
    with pytest.raises(ValueError, match=message):
        Decoder(tmp_path)
