"""Ranges that hold sizes which the model refuses, and samples that say little about a tensor's range."""

from pathlib import Path

import numpy as np
import oracle
import pytest
from programs import nopal_run
from test_control_flow import Model, floats

DECODER = """(float[1, new] x, float[1, total] mask, float[1, past] keys) => (float[] y, float[1, all] keys_out) {
  keys_out = Concat <axis = 1> (keys, x)
  y = Mul(keys_out, mask)
}"""
DECODER_RANGES = ["--dim", "new=1..16", "--dim", "past=0..15", "--dim", "total=1..16"]


def test_sizes_need_not_fit_at_their_upper_bounds(tmp_path: Path) -> None:
    model = Model(tmp_path, DECODER)
    assert not model.convert(*DECODER_RANGES).stderr
    model.check(*([floats(1, new), floats(1, new + past), floats(1, past)] for new, past in [(16, 0), (1, 15), (2, 3)]))
    misfit = [floats(1, 16), floats(1, 16), floats(1, 15)]
    assert "can't run at these sizes" in model.run([misfit], status=2).stderr


@pytest.mark.parametrize("total", [16, 31])
def test_a_decoder_with_a_cache_can_be_timed(tmp_path: Path, total: int) -> None:
    model = Model(tmp_path, DECODER)
    model.convert(*DECODER_RANGES[:-1], f"total=1..{total}", "--state", "keys_out=keys")
    nopal_run(model.bundle, "--validate", "--bench", "--profile", "--duration", 0.001)
    model.run([[floats(1, 3), floats(1, 3)], [floats(1, 1), floats(1, 4)]])
    expected = np.concatenate([floats(1, 3), floats(1, 1)], 1) * floats(1, 4)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "Result_1/y.raw", np.float32), expected.ravel())


def test_a_size_may_be_negative_at_the_upper_bounds(tmp_path: Path) -> None:
    text = """(float[room] x, float[used] z) => (float[] y) {
      all = Shape(x)  taken = Shape(z)  left = Sub(all, taken)
      zeros = ConstantOfShape(left)
      y = Concat <axis = 0> (zeros, z)
    }"""
    model = Model(tmp_path, text)
    assert not model.convert("--dim", "room=1..4", "--dim", "used=1..8").stderr
    model.check([floats(4), floats(1)], [floats(3), floats(3)])
    assert "can't run at these sizes" in model.run([[floats(2), floats(3)]], status=2).stderr


def test_a_range_may_end_between_multiples_of_a_stride(tmp_path: Path) -> None:
    text = """(float[1, 2, n] x) => (float[] y) {
      half = MaxPool <kernel_shape = [2], strides = [2]> (x)
      whole = ConvTranspose <strides = [2]> (half, w)
      y = Add(whole, x)
    }"""
    model = Model(tmp_path, text, w=floats(2, 2, 2))
    assert not model.convert("--dim", "n=2..15").stderr
    model.check([floats(1, 2, 14)], [floats(1, 2, 2)])


@pytest.mark.parametrize("copies", [1, 2])
def test_one_sample_gives_no_channel_a_range_of_its_own(tmp_path: Path, copies: int) -> None:
    text = "(float[n, 64] x) => (float[] y) { a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, v) }"
    model = Model(tmp_path, text, w=floats(64, 64, seed=1), v=floats(64, 64, seed=2))
    model.convert("--dim", "n=1..16", "--calib", model.write([[floats(1, 64, seed=3)]] * copies), quant="int8")
    unseen = [floats(16, 64, seed=4)]
    assert oracle.sqnr_db(model.expected(unseen), model.results([unseen])[0]) > 10
