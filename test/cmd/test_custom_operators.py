"""Packages of custom operators, built from the example's source and from broken copies of it."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import oracle
import pytest
from programs import BIN, ROOT, call, convert, nopal, nopal_run

EXAMPLE = ROOT / "examples/custom_operator"
COMPILER = next(filter(None, map(shutil.which, ["clang-19", "clang", "cc"])))
DIVIDING = "result.shape[x->rank - 1] = types->compute(length, NOPAL_OP_DIVIDE, width);"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The folder that the example's script leaves."""
    folder = tmp_path_factory.mktemp("custom")
    path = os.pathsep.join([str(BIN), str(Path(sys.executable).parent), os.environ["PATH"]])
    call(EXAMPLE / "run", folder, env={**os.environ, "PATH": path, "CC": COMPILER})
    return folder


def changed_package(folder, old, new):
    source = (EXAMPLE / "peak_pool.c").read_text()
    assert old in source
    library = folder / "changed.so"
    call(COMPILER, "-shared", "-fPIC", "-I", ROOT, "-x", "c", "-", "-o", library, input=source.replace(old, new))
    return library


def peak_pool(x, width):
    windows = x.reshape(*x.shape[:-1], -1, width)
    places = np.abs(windows).argmax(-1)
    return np.take_along_axis(windows, places[..., None], -1)[..., 0], places


def run_on(bundle, x, package, folder, *flags, **options):
    np.save(folder / "x.npy", x)
    (folder / "list.txt").write_text("x.npy")
    flags = ["--input_list", folder / "list.txt", "--output_dir", folder, "--op_packages", package, *flags]
    return nopal_run(bundle, *flags, **options)


def result(folder, name):
    return np.fromfile(folder / f"Result_0/{name}.raw", np.float32)


@pytest.mark.parametrize("length", [4, 28, 64])
def test_the_example_at_each_size_in_float_and_int8(example, tmp_path, length):
    model, package = example / "model.onnx", example / "peak_pool.so"
    filters, mix = map(onnx.numpy_helper.to_array, onnx.load(model).graph.initializer)
    x = np.random.default_rng(length).standard_normal((1, 4, length), np.float32)
    taps = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], [(0, 0), (1, 1)]), 3, axis=1)
    peaks, places = peak_pool(np.einsum("ock,ctk->ot", filters, taps), 4)
    scores = (mix[..., 0] @ peaks).ravel()

    convert(model, tmp_path / "float.nopal", "--quant", "none", "--dim", "length=4..64", "--op-package", package)
    run_on(tmp_path / "float.nopal", x, package, tmp_path)
    assert oracle.sqnr_db(scores, result(tmp_path, "scores")) > 100
    assert np.array_equal(result(tmp_path, "places"), places.ravel())

    run_on(example / "model.nopal", x, package, tmp_path)
    tuned = result(tmp_path, "scores")
    assert np.mean(result(tmp_path, "places") == places.ravel()) > 0.9
    assert np.median(np.abs(tuned - scores)) < 0.05 * scores.std()
    run_on(example / "model.nopal", x, package, tmp_path, "--backend", "reference")
    assert np.array_equal(result(tmp_path, "scores"), tuned)


def test_a_package_gets_dense_tensors_between_a_slice_and_a_concat(example, tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
    g (float[3, 12] x) => (float[3, 4] y) <int64[2] sizes = {4, 8}> {
      first, second = Split <axis = 1> (x, sizes)
      a, unused = com.example.PeakPool <width = 2> (first)
      b, unread = com.example.PeakPool <width = 4> (second)
      y = Concat <axis = 1> (a, b)
    }"""
    model, bundle, package = tmp_path / "m.onnx", tmp_path / "m.nopal", example / "peak_pool.so"
    onnx.save(onnx.parser.parse_model(text), model)
    convert(model, bundle, "--quant", "none", "--op-package", package, "--dump-ir", tmp_path / "ir")
    assert '"com.example::PeakPool"' in (tmp_path / "ir/00-import.ir").read_text()
    x = np.random.default_rng(0).standard_normal((3, 12), np.float32)
    run_on(bundle, x, package, tmp_path)
    expected = np.hstack([peak_pool(x[:, :4], 2)[0], peak_pool(x[:, 4:], 4)[0]])
    assert np.array_equal(result(tmp_path, "y"), expected.ravel())


def test_inspect_needs_the_package_only_for_the_model(example):
    def unsupported(*flags):
        return json.loads(nopal("inspect", *flags, example / "model.onnx", "--json").stdout)["unsupported_operators"]

    assert unsupported() == ["com.example::PeakPool"]
    assert unsupported("--op-package", example / "peak_pool.so") == []
    assert "com.example::PeakPool" in nopal("inspect", example / "model.nopal").stdout


def test_a_missing_package_is_named(example, tmp_path):
    model, bundle = example / "model.onnx", example / "model.nopal"
    for done in [
        convert(model, tmp_path / "b.nopal", "--quant", "none", "--dim", "length=4", status=2),
        nopal("diff", model, bundle, "--data", example / "samples.npy", status=2),
        nopal_run(bundle, "--validate", status=2),
    ]:
        assert "com.example::PeakPool" in done.stderr
        assert "--op-package" in done.stderr
    assert "no such package" in nopal_run(bundle, "--validate", "--op_packages", "absent.so", status=2).stderr
    assert "can't load it" in nopal("inspect", model, "--op-package", model, status=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("{NOPAL_OP_VERSION,", "{2,", "version 2 of nopal_op.h"),
        ("NOPAL_EXPORT_OP_PACKAGE(peak_pool_package)", "", "exports no package"),
        ("shape, run}", "shape, NULL}", "lacks its name, its shape rule or its function"),
        ('"width") == 0', '"breadth") == 0', "needs a positive 'width'"),
        ("types->outputs[1] = result;", "", "gives output 1 no rank"),
        ("result.element = NOPAL_I32", "result.element = NOPAL_F64", "gives output 1 an element type"),
        (DIVIDING, "result.shape[2].value /= 4;", "only with `compute`"),
        (DIVIDING, "result.shape[2] = (nopal_op_size){-1, 0};", "the size -1"),
        ("places[i] = best;", 'return "out of cheese";', "out of cheese"),
    ],
)
def test_a_faulty_package_is_refused_when_converting(example, tmp_path, old, new, complaint):
    flags = ["--quant", "none", "--dim", "length=4..64", "--op-package", changed_package(tmp_path, old, new)]
    assert complaint in convert(example / "model.onnx", tmp_path / "b.nopal", *flags, status=2).stderr


def test_the_rule_is_asked_again_before_each_run(example, tmp_path):
    bundle, package, x = example / "model.nopal", example / "peak_pool.so", np.zeros((1, 4, 8), np.float32)
    assert "no multiple of 'width'" in run_on(bundle, x[..., :7], package, tmp_path, status=2).stderr
    other = changed_package(tmp_path, DIVIDING, "")
    assert "now gives 1x16x8, but when converting it gave 1x16x2" in run_on(bundle, x, other, tmp_path, status=2).stderr
    assert "an earlier package has" in run_on(bundle, x, f"{package},{other}", tmp_path, status=2).stderr
