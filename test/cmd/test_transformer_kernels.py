"""On sizes that reach the edges of vectors and tiles, every CPU's transformer kernels give the reference's bits."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from programs import convert
from test_same_bits import TARGETS, runner_for
from transformer_models import Model, Sample, check_against_oracle, run


class Assortment(Model):
    """Many small independent operators, so that one bundle holds them all."""

    def __init__(self) -> None:
        super().__init__(opset=23)
        self.sample: Sample = {}
        self.outputs: list[str] = []

    def fed(self, *shape: int) -> str:
        name = self.input(f"input{len(self.inputs)}", *shape)
        self.sample[name] = self.random(*shape)
        return name

    def finish(self, y: str, columns: int) -> None:
        """In turn with no stage, with one that a driver applies itself, and with a chain."""
        if len(self.outputs) % 3 > 0:
            y = self.op("Mul", y, self.random(columns))
        self.outputs.append(self.op("Tanh", y) if len(self.outputs) % 3 > 1 else y)

    def attention(self, queries: int, keys: int, size: int, value_size: int, group: int) -> None:
        number = len(self.outputs)
        inputs = [
            self.fed(2, queries, 2 * group * size),
            self.fed(2, keys, 2 * size),
            self.fed(2, keys, 2 * value_size),
        ]
        if number % 5 > 0:
            inputs.append(self.fed(2 if number % 2 else 1, 2 * group if number % 5 > 2 else 1, queries, keys))
        options = {"is_causal": int(number % 4 == 1), "softcap": 2.0 if number % 7 == 2 else 0.0}
        y = self.op("Attention", *inputs, q_num_heads=2 * group, kv_num_heads=2, **options)
        self.finish(y, 2 * group * value_size)

    def matmul(self, rows: int, columns: int, terms: int, swap_a: bool, swap_b: bool) -> None:
        a = (
            self.op("Transpose", self.fed(2, 1, terms, rows), perm=[0, 1, 3, 2])
            if swap_a
            else self.fed(2, 1, rows, terms)
        )
        b = self.fed(3, terms, columns) if swap_b else self.op("Transpose", self.fed(3, columns, terms), perm=[0, 2, 1])
        self.finish(self.op("MatMul", a, b), columns)

    def rotary(self, pairs: int, rest: int, interleaved: int) -> None:
        inputs = [self.fed(2, 3, 5, 2 * pairs + rest), self.fed(2, 5, pairs), self.fed(2, 5, pairs)]
        self.outputs.append(
            self.op("RotaryEmbedding", *inputs, rotary_embedding_dim=2 * pairs, interleaved=interleaved)
        )


@pytest.fixture(scope="module")
def assortment(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, Assortment]:
    m = Assortment()
    for (queries, group), (keys, size, value_size) in itertools.product(
        [(1, 1), (1, 3), (19, 2), (70, 1)], [(1, 15, 15), (23, 32, 48), (77, 5, 136), (260, 4, 16), (40, 16, 64)]
    ):
        m.attention(queries, keys, size, value_size, group)
    for sizes, swap_a, swap_b in itertools.product(
        [(1, 3, 37), (59, 150, 5), (7, 48, 16)], [False, True], [False, True]
    ):
        m.matmul(*sizes, swap_a, swap_b)
    for columns, kind in itertools.product([3, 16, 41, 150], ["LayerNormalization", "RMSNormalization"]):
        m.finish(m.op(kind, m.fed(7, columns), m.random(columns)), columns)
    for (pairs, rest), interleaved in itertools.product([(1, 0), (7, 4), (21, 0), (32, 34)], [0, 1]):
        m.rotary(pairs, rest, interleaved)

    folder = tmp_path_factory.mktemp("assortment")
    model = m.save(folder / "model.onnx", *m.outputs)
    summary = convert(model, folder / "model.nopal", "--quant", "none", "--target", ",".join(TARGETS)).stdout
    assert summary.count("tuned kernels only") == len(TARGETS)
    return model, m


def test_the_answers_are_right(assortment: tuple[Path, Assortment]) -> None:
    model, m = assortment
    check_against_oracle(model, model.with_suffix(".nopal"), [m.sample])


@pytest.mark.parametrize("target", TARGETS)
def test_each_cpu_gives_the_reference_bits(assortment: tuple[Path, Assortment], target: str, tmp_path: Path) -> None:
    (model, m), bundle = assortment, tmp_path / "model.nopal"
    convert(model, bundle, "--quant", "none", "--target", target)
    [expected] = run(bundle, [m.sample], m.outputs, "--backend", "reference")
    for threads in (1, 3):
        [actual] = run(bundle, [m.sample], m.outputs, "--threads", threads, runner=runner_for(target))
        for name, ours, reference in zip(m.outputs, actual, expected, strict=True):
            assert np.array_equal(ours.view(np.uint32), reference.view(np.uint32)), name
