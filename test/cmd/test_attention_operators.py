"""The attention and rotary operators of com.microsoft, against ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from onnx import helper
from programs import convert
from transformer_models import HEADS, Model, Sample, check_against_oracle

BATCH, TOKENS, PAST, SIZE = 2, 5, 3, 16
WIDTH, KEYS = HEADS * SIZE, PAST + TOKENS
RANDOM = np.random.default_rng(4)
Inputs = list[NDArray[Any] | None]


def real(*shape: int) -> NDArray[np.float32]:
    return RANDOM.standard_normal(shape, np.float32)


def whole(values: object) -> NDArray[np.int32]:
    return np.array(values, np.int32)


def shown(keys: int) -> NDArray[np.int32]:
    return whole(np.arange(keys) < np.array([[keys], [keys - 2]]))


def build(work: Path, kind: str, inputs: Inputs, outputs: int, **attributes: object) -> tuple[Path, Path, Sample]:
    m = Model()
    sample = {f"input{index}": array for index, array in enumerate(inputs) if array is not None and array.ndim > 0}
    for name, array in sample.items():
        m.input(name, *array.shape, dtype=helper.np_dtype_to_tensor_dtype(array.dtype))
    names = [
        "" if array is None else f"input{index}" if array.ndim > 0 else array for index, array in enumerate(inputs)
    ]
    model = m.save(work / "model.onnx", *m.many(outputs, f"com.microsoft::{kind}", *names, **attributes))
    convert(model, work / "model.nopal", "--quant", "none")
    return model, work / "model.nopal", sample


def check(work: Path, kind: str, inputs: Inputs, outputs: int = 1, **attributes: object) -> None:
    model, bundle, sample = build(work, kind, inputs, outputs, **attributes)
    check_against_oracle(model, bundle, [sample])


@pytest.mark.parametrize(
    ("rest", "attributes"),
    [
        ([], {"unidirectional": 1}),
        ([whole([5, 2])], {"scale": 0.1}),
        ([whole([5, 4, 1, 2])], {}),
        ([shown(TOKENS), None, real(1, HEADS, TOKENS, TOKENS)], {"qkv_hidden_sizes": [48, 48, 96]}),
        ([whole(real(BATCH, TOKENS, TOKENS) > -1)], {"mask_filter_value": -2.0}),
        ([shown(KEYS), real(2, BATCH, HEADS, PAST, SIZE)], {"unidirectional": 1}),
    ],
)
def test_attention(rest: Inputs, attributes: dict[str, object], tmp_path: Path) -> None:
    has_past = len(rest) > 1 and rest[1] is not None
    inputs = [real(BATCH, TOKENS, 20), real(20, 3 * WIDTH) / 4, real(3 * WIDTH), *rest]
    check(tmp_path, "Attention", inputs, 2 if has_past else 1, num_heads=HEADS, **attributes)


def tokens(count: int = TOKENS, width: int = WIDTH) -> NDArray[np.float32]:
    return real(BATCH, count, width)


def cache(heads: int = HEADS, length: int = PAST) -> NDArray[np.float32]:
    return real(BATCH, heads, length, SIZE)


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ([tokens(), tokens(7), tokens(7, 32), real(2 * WIDTH + 32), shown(7)], {}),
        ([tokens(), cache(), cache(), None, None, real(BATCH, 1, TOKENS, PAST)], {"scale": 0.2}),
        ([tokens(), tokens(), tokens(), None, whole([8, 6]), None, cache(), cache()], {"unidirectional": 1}),
    ],
)
def test_multi_head_attention(inputs: Inputs, attributes: dict[str, object], tmp_path: Path) -> None:
    check(tmp_path, "MultiHeadAttention", inputs, 3 if len(inputs) > 6 else 1, num_heads=HEADS, **attributes)


def grouped_inputs(count: int, past: int, last_keys: list[int], total: int) -> Inputs:
    new = [tokens(count), tokens(count, WIDTH // 2), tokens(count, WIDTH // 2)]
    return [*new, cache(2, past), cache(2, past), whole(last_keys), whole(total)]


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        (grouped_inputs(TOKENS, 0, [4, 4], TOKENS), {"local_window_size": 2}),
        (grouped_inputs(1, 6, [6, 3], 7), {"softcap": 1.5}),
        (grouped_inputs(1, 6, [3, 2], 4), {"scale": 0.1}),
        ([*grouped_inputs(1, 6, [6, 4], 7), real(9, 8), real(9, 8)], {"do_rotary": 1, "rotary_interleaved": 1}),
        (
            [
                tokens(TOKENS, 2 * WIDTH),
                None,
                None,
                *grouped_inputs(TOKENS, 0, [4, 4], TOKENS)[3:],
                real(9, 8),
                real(9, 8),
            ],
            {"do_rotary": 1},
        ),
    ],
)
def test_group_query_attention(inputs: Inputs, attributes: dict[str, object], tmp_path: Path) -> None:
    model, bundle, sample = build(
        tmp_path, "GroupQueryAttention", inputs, 3, num_heads=HEADS, kv_num_heads=2, **attributes
    )
    # What a cache holds past a row's length is unspecified, unless that was zeros.
    for row, last in enumerate(sample["input5"]):
        sample["input3"][row, :, last:] = sample["input4"][row, :, last:] = 0
    check_against_oracle(model, bundle, [sample])


@pytest.mark.parametrize(
    ("x", "positions", "pairs", "attributes"),
    [
        (tokens(), [2], 8, {}),
        (cache(), [[4, 0, 1], [2, 3, 8]], 8, {"interleaved": 1}),
        (tokens(), [1], 3, {"num_heads": HEADS, "rotary_embedding_dim": 6}),
    ],
)
def test_rotary_embedding(
    x: NDArray[np.float32], positions: object, pairs: int, attributes: dict[str, object], tmp_path: Path
) -> None:
    check(tmp_path, "RotaryEmbedding", [x, np.array(positions), real(9, pairs), real(9, pairs)], 1, **attributes)
