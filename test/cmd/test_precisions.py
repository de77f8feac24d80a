"""The precisions that need no samples: fp16, dynamic_int8 and int4."""

from pathlib import Path

import networks
import numpy as np
import onnx
import oracle
import pytest
from conftest import Case
from onnx import helper
from programs import convert, infer, nopal_run
from test_quantized_models import normal, save
from test_same_bits import TARGETS, runner_for


@pytest.mark.parametrize(("quant", "floor_db"), [("fp16", 60), ("dynamic_int8", 35), ("int4", 12)])
def test_networks_agree_with_float(case: Case, quant: str, floor_db: int, tmp_path: Path) -> None:
    _, logits = infer(case.bundle(quant), case.samples, tmp_path)
    assert oracle.sqnr_db(case.expected, logits) > floor_db


@pytest.mark.parametrize("quant", ["fp16", "dynamic_int8", "int4"])
@pytest.mark.parametrize("target", TARGETS)
def test_each_cpu_replays_the_bundle(resnet: Case, quant: str, target: str) -> None:
    nopal_run(
        resnet.bundle(quant, ",".join(TARGETS[: TARGETS.index(target) + 1])), "--validate", runner=runner_for(target)
    )


def test_int8_without_samples_is_dynamic_and_says_so(resnet: Case, tmp_path: Path) -> None:
    done = convert(resnet.model, tmp_path / "b.nopal", "--quant", "int8")
    assert "dynamically" in done.stderr
    assert (tmp_path / "b.nopal").read_bytes() == resnet.bundle("dynamic_int8").read_bytes()


@pytest.mark.parametrize("quant", ["dynamic_int8", "int4"])
def test_a_sample_ignores_the_rest_of_its_batch(quant: str, tmp_path: Path) -> None:
    pictures, results = networks.pictures(3)[:, 0] * np.float32([1, 100, 0.01]).reshape(3, 1, 1, 1), []
    for batch in (1, 3):
        onnx.save(networks.build("residual", batch), tmp_path / "model.onnx")
        convert(tmp_path / "model.onnx", tmp_path / "b.nopal", "--quant", quant)
        results.append(infer(tmp_path / "b.nopal", np.split(pictures, 3 // batch), tmp_path)[1].tobytes())
    assert results[0] == results[1]


def matmul(folder: Path, weights: np.ndarray, rows: int) -> Path:
    return save(folder, [helper.make_node("MatMul", ["x", "w"], ["logits"])], [rows, len(weights)], {"w": weights})


def test_each_row_has_its_own_scale(tmp_path: Path) -> None:
    weights, x = normal(96, 40), normal(5, 96) * np.float32([[1e-12], [1e12], [0], [1], [1]])
    x[3], x[4, 7] = abs(x[3]), np.nan
    convert(matmul(tmp_path, weights, 5), tmp_path / "b.nopal", "--quant", "dynamic_int8")
    rows = infer(tmp_path / "b.nopal", [x], tmp_path)[1].reshape(5, 40)
    assert all(oracle.sqnr_db(x[row] @ weights, rows[row]) > 38 for row in (0, 1, 3))
    assert not rows[2].any()
    assert not np.isfinite(rows[4]).any()


@pytest.mark.parametrize(("size", "words"), [(1, "1 of 1"), (3e4, "overflow float16"), (1e-7, "too close to zero")])
def test_fp16_halves_the_weights_that_it_can_hold(size: float, words: str, tmp_path: Path) -> None:
    weights, x, bundle = normal(600, 500) * np.float32(size), normal(3, 600), tmp_path / "b.nopal"
    assert words in convert(matmul(tmp_path, weights, 3), bundle, "--quant", "fp16").stdout
    assert oracle.sqnr_db((x @ weights).ravel(), infer(bundle, [x], tmp_path)[1]) > 70
    assert (bundle.stat().st_size < weights.nbytes * 0.6) == (size == 1)


def test_fp16_halves_an_embedding_table(tmp_path: Path) -> None:
    table, bundle = normal(2000, 48), tmp_path / "b.nopal"
    rows = helper.make_node("Cast", ["x"], ["rows"], to=onnx.TensorProto.INT64)
    model = save(tmp_path, [rows, helper.make_node("Gather", ["table", "rows"], ["logits"])], [2], {"table": table})
    convert(model, bundle, "--quant", "fp16")
    logits = infer(bundle, [np.float32([1999, 3])], tmp_path)[1]
    np.testing.assert_array_equal(logits, table[[1999, 3]].astype(np.float16).ravel())
    assert bundle.stat().st_size < table.nbytes * 0.6


def test_a_table_of_factors_keeps_its_digits(tmp_path: Path) -> None:
    table, bundle = normal(2000, 48), tmp_path / "b.nopal"
    nodes = [
        helper.make_node("Cast", ["x"], ["rows"], to=onnx.TensorProto.INT64),
        helper.make_node("Gather", ["table", "rows"], ["factors"]),
        helper.make_node("Mul", ["x", "factors"], ["logits"]),
    ]
    x = np.arange(48, dtype=np.float32)
    convert(save(tmp_path, nodes, [48], {"table": table}), bundle, "--quant", "dynamic_int8")
    np.testing.assert_array_equal(infer(bundle, [x], tmp_path)[1], (x * table[:48]).ravel())
