"""Each exporter's spelling of norm, GELU, rotary embedding and attention becomes one step with the same answers."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto
from programs import convert, nopal
from transformer_models import (
    DIMS,
    HEADS,
    LOWEST,
    SIZE,
    WIDTH,
    Model,
    Sample,
    check_against_oracle,
    eager_attention,
    gelu,
    layer_norm,
    steps_of,
)

Spelling = Callable[[Model, str], str]


def inverse_root(m: Model, variance: str) -> str:
    return m.op("Reciprocal", m.op("Sqrt", m.op("Add", variance, 1e-3)))


def keras_norm(m: Model, x: str) -> str:
    mean = m.mean(x)
    centred = m.op("Sub", x, mean)
    factor = m.op("Mul", inverse_root(m, m.mean(m.op("Mul", centred, centred))), m.random(WIDTH))
    return m.op("Add", m.op("Mul", x, factor), m.op("Sub", m.random(WIDTH), m.op("Mul", mean, factor)))


def flax_norm(m: Model, x: str) -> str:
    mean = m.mean(x)
    variance = m.op("Max", 0.0, m.op("Sub", m.mean(m.op("Mul", x, x)), m.op("Mul", mean, mean)))
    return m.op("Mul", m.op("Sub", x, mean), m.op("Mul", inverse_root(m, variance), m.random(WIDTH)))


def llama_norm(m: Model, x: str) -> str:
    inverse = m.op("Div", 1.0, m.op("Sqrt", m.op("Add", m.mean(m.op("Pow", x, 2.0)), 1e-6)))
    return m.op("Mul", m.random(WIDTH), m.op("Mul", x, inverse))


def summed_norm(m: Model, x: str) -> str:
    power = m.op("Div", m.op("ReduceSum", m.op("Mul", x, x), [-1]), float(WIDTH))
    return m.op("Mul", m.op("Pow", m.op("Add", power, 1e-6), -0.5), x)


NORMS: dict[str, Spelling] = {
    "pytorch": layer_norm,
    "keras": keras_norm,
    "flax": flax_norm,
    "llama": llama_norm,
    "summed": summed_norm,
    "operator": lambda m, x: m.op("LayerNormalization", x, m.random(WIDTH), m.random(WIDTH)),
    "two_axes": lambda m, x: m.op(
        "LayerNormalization", m.op("Reshape", x, [0, 0, HEADS, SIZE]), m.random(HEADS, SIZE), axis=2
    ),
    "simplified": lambda m, x: m.op("SimplifiedLayerNormalization", x, m.random(WIDTH)),
    "skip": lambda m, x: m.op(
        "com.microsoft::SkipLayerNormalization", x, m.linear(x), m.random(WIDTH), m.random(WIDTH)
    ),
}


def gpt2_gelu(m: Model, x: str) -> str:
    inner = m.op("Mul", m.op("Add", x, m.op("Mul", m.op("Pow", x, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    return m.op("Mul", m.op("Mul", x, 0.5), m.op("Add", m.op("Tanh", inner), 1.0))


def bloom_gelu(m: Model, x: str) -> str:
    inner = m.op("Mul", m.op("Mul", x, 0.79788456), m.op("Add", m.op("Mul", m.op("Mul", x, 0.044715), x), 1.0))
    return m.op("Mul", x, m.op("Mul", 0.5, m.op("Add", 1.0, m.op("Tanh", inner))))


def pytorch_tanh_gelu(m: Model, x: str) -> str:
    inner = m.op("Mul", (2 / np.pi) ** 0.5, m.op("Add", x, m.op("Mul", 0.044715, m.op("Mul", x, m.op("Mul", x, x)))))
    return m.op("Mul", 0.5, m.op("Mul", x, m.op("Add", 1.0, m.op("Tanh", inner))))


def erfc_gelu(m: Model, x: str) -> str:
    return m.op("Mul", m.op("Mul", 0.5, x), m.op("Sub", 1.0, m.op("Erf", m.op("Mul", m.op("Neg", x), 0.5**0.5))))


ACTIVATIONS: dict[str, tuple[Spelling, str]] = {
    "erf": (gelu, "gelu"),
    "erfc": (erfc_gelu, "gelu"),
    "gpt2": (gpt2_gelu, "gelu_tanh"),
    "bloom": (bloom_gelu, "gelu_tanh"),
    "pytorch_tanh": (pytorch_tanh_gelu, "gelu_tanh"),
    "fast": (lambda m, x: m.op("com.microsoft::FastGelu", x), "gelu_tanh"),
    "quick": (lambda m, x: m.op("com.microsoft::QuickGelu", x), "silu"),
    "paddle_swish": (lambda m, x: m.op("Mul", x, m.op("Sigmoid", m.op("Mul", x, 1.0))), "silu"),
}


def is_shown(m: Model) -> str:
    return m.op("Cast", m.op("Unsqueeze", "mask", [1, 2]), to=TensorProto.BOOL)


def sdpa(m: Model, queries: str, keys: str, values: str) -> str:
    """As PyTorch exports scaled_dot_product_attention."""
    turned = m.op("Transpose", keys, perm=[0, 1, 3, 2])
    scores = m.op("MatMul", m.op("Mul", queries, SIZE**-0.25), m.op("Mul", turned, SIZE**-0.25))
    weights = m.op("Softmax", m.op("Add", scores, m.op("Where", is_shown(m), 0.0, -np.inf)))
    return m.joined(m.op("MatMul", m.op("Where", m.op("IsNaN", weights), 0.0, weights), values))


def masked_fill(m: Model, x: str, fill: float) -> str:
    scores = m.op("MatMul", m.op("Div", m.heads(m.linear(x)), SIZE**0.5), m.heads(m.linear(x), (0, 2, 3, 1)))
    hidden = m.op("Expand", m.op("Not", is_shown(m)), m.op("Shape", scores))
    return m.joined(m.op("MatMul", m.op("Softmax", m.op("Where", hidden, fill, scores)), m.heads(m.linear(x))))


def fused_projection(m: Model, x: str) -> str:
    """Paddle's and timm's."""
    parts = m.op("Transpose", m.op("Reshape", m.linear(x, 3 * WIDTH), [0, 0, 3, HEADS, SIZE]), perm=[2, 0, 3, 1, 4])
    queries, keys, values = (m.op("Gather", parts, index) for index in range(3))
    scores = m.op("MatMul", m.op("Mul", queries, 0.3), m.op("Transpose", keys, perm=[0, 1, 3, 2]))
    return m.joined(m.op("MatMul", m.op("Softmax", scores), values))


def merged_batch(m: Model, x: str) -> str:
    """BART's, OPT's and Whisper's, which multiply with the heads in the batch."""
    tokens = m.op("Shape", x, start=1, end=2)

    def shaped(value: str, *sizes: str | list[int]) -> str:
        return m.op("Reshape", value, m.op("Concat", *sizes, axis=0))

    queries, keys, values = (shaped(m.heads(m.linear(x)), [-1], tokens, [SIZE]) for _ in range(3))
    scores = shaped(m.op("MatMul", queries, m.op("Transpose", keys, perm=[0, 2, 1])), [-1, HEADS], tokens, tokens)
    masked = m.op("Max", m.op("Add", scores, m.op("Where", is_shown(m), 0.0, LOWEST)), LOWEST)
    result = m.op("MatMul", m.op("Softmax", shaped(masked, [-1], tokens, tokens)), values)
    return m.joined(shaped(result, [-1, HEADS], tokens, [SIZE]))


def keras_einsum(m: Model, x: str) -> str:
    queries, keys, values = (m.op("Reshape", m.linear(x), [0, 0, HEADS, SIZE]) for _ in range(3))
    scores = m.op("Einsum", keys, m.op("Mul", queries, 0.3), equation="aecd,abcd->acbe")
    weights = m.op("Softmax", m.op("Add", scores, m.op("Where", is_shown(m), 0.0, -1e9)))
    return m.op("Einsum", weights, values, equation="acbe,aecd->abcd")


def capped(m: Model, x: str) -> str:
    """Gemma's, with a bias for each head as well."""
    scores = m.op("MatMul", m.heads(m.linear(x)), m.heads(m.linear(x), (0, 2, 3, 1)))
    scores = m.op("Mul", m.op("Tanh", m.op("Div", m.op("Mul", scores, 0.4), 2.0)), 2.0)
    scores = m.op("Add", m.op("Add", scores, m.random(HEADS, 1, 1)), m.op("Where", is_shown(m), 0.0, LOWEST))
    return m.joined(m.op("MatMul", m.op("Softmax", scores), m.heads(m.linear(x))))


def angles(m: Model, columns: int) -> str:
    return m.op("Slice", m.random(1, 1, 80, columns), [0], m.op("Shape", "x", start=1, end=2), [2])


def columns(m: Model, x: str, first: int, last: int, step: int = 1) -> str:
    return m.op("Slice", x, [first], [last], [-1], [step])


def rotate_half(m: Model, x: str) -> str:
    turned = m.op("Concat", m.op("Neg", columns(m, x, SIZE // 2, SIZE)), columns(m, x, 0, SIZE // 2), axis=-1)
    return m.op("Add", m.op("Mul", x, angles(m, SIZE)), m.op("Mul", turned, angles(m, SIZE)))


def rotate_every_two(m: Model, x: str) -> str:
    """GPT-J's, which leaves the last columns alone."""
    part = columns(m, x, 0, 8)
    pair = [m.op("Unsqueeze", y, [-1]) for y in (m.op("Neg", columns(m, part, 1, 8, 2)), columns(m, part, 0, 8, 2))]
    turned = m.op("Reshape", m.op("Concat", *pair, axis=-1), [0, 0, 0, 8])
    rotated = m.op("Add", m.op("Mul", part, angles(m, 8)), m.op("Mul", turned, angles(m, 8)))
    return m.op("Concat", rotated, columns(m, x, 8, SIZE), axis=-1)


def rotate_by_members(m: Model, x: str) -> str:
    (a, b), cosines, sines = m.many(2, "Split", x, axis=-1), angles(m, SIZE // 2), angles(m, SIZE // 2)
    first = m.op("Sub", m.op("Mul", a, cosines), m.op("Mul", b, sines))
    return m.op("Concat", first, m.op("Add", m.op("Mul", b, cosines), m.op("Mul", a, sines)), axis=-1)


def grouped_queries(m: Model, x: str, rotate: Spelling) -> str:
    def repeated(heads: str) -> str:
        pairs = m.op("Expand", m.op("Unsqueeze", heads, [2]), [1, 1, 2, 1, 1])
        return m.op("Reshape", pairs, [0, HEADS, -1, SIZE])

    keys, values = (m.heads(m.linear(x, WIDTH // 2), count=HEADS // 2) for _ in range(2))
    return sdpa(m, rotate(m, m.heads(m.linear(x))), repeated(rotate(m, keys)), repeated(values))


ATTENTIONS: dict[str, Spelling] = {
    "eager": lambda m, x: eager_attention(m, x, "mask"),
    "sdpa": lambda m, x: sdpa(m, m.heads(m.linear(x)), m.heads(m.linear(x)), m.heads(m.linear(x))),
    "masked_fill": lambda m, x: masked_fill(m, x, LOWEST),
    "mild_masked_fill": lambda m, x: masked_fill(m, x, -3.0),
    "fused_projection": fused_projection,
    "merged_batch": merged_batch,
    "keras_einsum": keras_einsum,
    "capped": capped,
    "rotate_half": lambda m, x: grouped_queries(m, x, rotate_half),
    "rotate_every_two": lambda m, x: grouped_queries(m, x, rotate_every_two),
    "rotate_by_members": lambda m, x: grouped_queries(m, x, rotate_by_members),
}


def sample(batch: int, tokens: int) -> Sample:
    rng = np.random.default_rng(tokens)
    mask = np.arange(tokens) < rng.integers(1, tokens + 1, (batch, 1))
    return {"x": rng.standard_normal((batch, tokens, WIDTH), np.float32), "mask": mask.astype(np.int64)}


def checked_steps(spelling: Spelling, work: Path, *flags: object) -> list[list[str]]:
    """The primitive and the stages of each step, once the bundle has given the right answers."""
    m = Model()
    x = m.input("x", "batch", "tokens", WIDTH)
    m.input("mask", "batch", "tokens", dtype=TensorProto.INT64)
    model = m.save(work / "model.onnx", spelling(m, x))
    convert(model, work / "model.nopal", "--quant", "none", "--dump-ir", work / "ir", *DIMS, *flags)
    check_against_oracle(model, work / "model.nopal", [sample(1, 1), sample(2, 19), sample(3, 70)])
    return steps_of(work / "ir")


def primitives(spelling: Spelling, work: Path, *flags: object) -> list[str]:
    return [step[0] for step in checked_steps(spelling, work, *flags)]


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_one_step(name: str, tmp_path: Path) -> None:
    found = primitives(NORMS[name], tmp_path)
    assert found.count("norm") == 1
    assert "reduce" not in found


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_joins_its_matmul(name: str, tmp_path: Path) -> None:
    spelling, function = ACTIVATIONS[name]
    [step] = checked_steps(lambda m, x: spelling(m, m.linear(x)), tmp_path)
    assert function in step


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_is_one_step_with_no_transpose(name: str, tmp_path: Path) -> None:
    found = primitives(ATTENTIONS[name], tmp_path)
    assert found.count("attention") == 1
    assert not {"softmax", "transpose", "broadcast"} & set(found)
    assert found.count("rotary") == (2 if name.startswith("rotate") else 0)


@pytest.mark.parametrize(
    ("key", "left"), [("norm", "reduce"), ("attention", "softmax"), ("rotary", "concat"), ("transposes", "transpose")]
)
def test_a_switch_leaves_the_parts(key: str, left: str, tmp_path: Path) -> None:
    (tmp_path / "config.json").write_text(json.dumps({"fusions": {key: False}}))
    found = primitives(
        lambda m, x: grouped_queries(m, llama_norm(m, x), rotate_half), tmp_path, "--config", tmp_path / "config.json"
    )
    assert left in found
    assert {"norm", "attention", "rotary"} & set(found) == {"norm", "attention", "rotary"} - {key}


def plain_scores(m: Model, x: str) -> str:
    return m.op("MatMul", m.heads(m.linear(x)), m.heads(m.op("Mul", m.linear(x), 0.3), (0, 2, 3, 1)))


def weights_used_twice(m: Model, x: str) -> str:
    weights = m.op("Softmax", plain_scores(m, x))
    return m.op("Add", m.op("MatMul", weights, m.heads(x)), m.op("ReduceMax", weights, axes=[-1]))


def gated_scores(m: Model, x: str) -> str:
    return m.op("MatMul", m.op("Softmax", m.op("Mul", plain_scores(m, x), m.random(HEADS, 1, 1))), m.heads(x))


def shared_queries(m: Model, x: str) -> str:
    scores = m.op("MatMul", m.random(1, 5, WIDTH) / 7, m.op("Transpose", x, perm=[0, 2, 1]))
    return m.op("MatMul", m.op("Softmax", scores), x)


def norm_over_tokens(m: Model, x: str) -> str:
    return m.op("Mul", x, inverse_root(m, m.op("ReduceMean", m.op("Mul", x, x), axes=[1])))


def unbiased_norm(m: Model, x: str) -> str:
    return m.op("Mul", x, inverse_root(m, m.op("Div", m.op("ReduceSum", m.op("Mul", x, x), [-1]), WIDTH - 1.0)))


def unturned_halves(m: Model, x: str) -> str:
    heads = m.heads(x)
    halves = m.op("Concat", m.op("Neg", columns(m, heads, 0, 6)), columns(m, heads, 6, SIZE), axis=-1)
    return m.op("Add", m.op("Mul", heads, angles(m, SIZE)), m.op("Mul", halves, angles(m, SIZE)))


@pytest.mark.parametrize(
    ("spelling", "reason"),
    [
        (weights_used_twice, "also used elsewhere"),
        (gated_scores, "only scaled, capped and masked"),
        (shared_queries, "broadcast over the batch"),
        (norm_over_tokens, "along the last axes"),
        (unbiased_norm, ""),
        (lambda m, x: m.op("Mul", m.linear(x), inverse_root(m, m.mean(m.op("Mul", x, x)))), ""),
        (unturned_halves, ""),
    ],
)
def test_a_near_miss_stays_in_parts(spelling: Spelling, reason: str, tmp_path: Path) -> None:
    assert not {"norm", "attention", "rotary"} & set(primitives(spelling, tmp_path))
    assert reason in nopal("inspect", tmp_path / "model.onnx", *DIMS).stdout
