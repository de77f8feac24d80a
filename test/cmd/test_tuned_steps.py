"""The operators between the layers run on tuned kernels and give ONNX Runtime's answers, or inspect says why not."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import plain_session
from programs import convert, inspect, nopal, nopal_run

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def save(folder, x, body, **constants):
    """A model from x to y, in ONNX's text form."""
    kind = {"float32": "float", "float64": "double"}.get(x.dtype.name, x.dtype.name)
    header = f'<ir_version: 9, opset_import: ["": 19]> glue ({kind}{list(x.shape)} x) => (float y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    onnx.save(model, folder / "model.onnx")
    convert(folder / "model.onnx", folder / "model.nopal", "--quant", "none", "--target", "host")
    return folder / "model.nopal"


def run(bundle, x, *flags, **options):
    folder = bundle.parent
    np.save(folder / "x.npy", x)
    (folder / "list.txt").write_text(f"{folder / 'x.npy'}\n")
    return nopal_run(bundle, "--input_list", folder / "list.txt", "--output_dir", folder / "out", *flags, **options)


CASES = {
    "volume": (
        floats(2, 4, 6, 9, 9),
        """a = Conv<pads = [1, 1, 1, 1, 1, 1], strides = [2, 1, 2]>(x, dense, bias)
           b = Conv<group = 6, pads = [2, 1, 1, 2, 1, 1], dilations = [2, 1, 1]>(a, depthwise)
           c = MaxPool<kernel_shape = [2, 2, 2]>(b)
           y = AveragePool<kernel_shape = [2, 3, 2], pads = [1, 1, 0, 1, 1, 0], count_include_pad = 1>(c)""",
        {"dense": floats(6, 4, 3, 3, 3), "bias": floats(6), "depthwise": floats(6, 1, 3, 3, 3)},
    ),
    "upsampling": (
        floats(1, 8, 20, 24),
        """a = ConvTranspose<group = 8, strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)
           b = Pad<mode = "reflect">(a, pads)
           c = Resize<mode = "linear">(b, , scales)
           d = DepthToSpace<blocksize = 2, mode = "CRD">(c)
           y = Softmax<axis = 1>(d)""",
        {"w": floats(8, 1, 4, 4), "pads": [0, 0, 2, 1, 0, 0, 3, 2], "scales": np.float32([1, 1, 1.5, 2])},
    ),
    "wide": (
        floats(1, 8, 9, 100),
        """a = Conv<pads = [1, 1, 1, 1]>(x, first)
           b = PRelu(a, slopes)
           c = Conv<pads = [2, 2, 2, 2]>(b, second)
           y = HardSwish(c)""",
        {"first": floats(20, 8, 3, 3) / 8, "slopes": floats(20, 1, 1), "second": floats(3, 20, 5, 5) / 8},
    ),
    "reductions": (
        floats(3, 4, 5, 6),
        """a = ReduceMean(x, apart)
           b = ReduceMin(x, last)
           c = CumSum(x, two)
           d = ArgMax<axis = 1>(x)
           e = Cast<to = 1>(d)
           y = Sum(a, b, c, e)""",
        {"apart": [0, 2], "last": [2, 3], "two": 2},
    ),
    "tokens": (
        RNG.integers(-3, 40, (2, 50, 1)),
        """is_hot = Equal(x, classes)
           code = Cast<to = 1>(is_hot)
           a = MatMul(code, w)
           rest = Mod(x, three)
           is_kept = Greater(rest, one)
           y = Where(is_kept, a, fill)""",
        {"classes": np.arange(33), "w": floats(33, 20), "three": 3, "one": 1, "fill": np.float32(-1)},
    ),
    "cache": (
        floats(2, 6, 5),
        """a = Relu(x)
           b = Gather<axis = 1>(x, some)
           y = ScatterND(a, places, b)""",
        {"some": [5, 0, 2], "places": np.stack(np.meshgrid(range(2), range(2, 5), range(5), indexing="ij"), -1)},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_step_is_tuned_and_right(name, tmp_path):
    x, body, constants = CASES[name]
    bundle = save(tmp_path, x, body, **constants)
    assert inspect(bundle)["plans"][0]["untuned"] == []
    expected = plain_session(tmp_path / "model.onnx").run(None, {"x": x})[0]
    for threads in (1, 3):
        run(bundle, x, "--threads", threads)
        actual = np.fromfile(tmp_path / "out/Result_0/y.raw", np.float32)
        np.testing.assert_allclose(actual, expected.ravel(), rtol=1e-4, atol=1e-4)


def test_inspect_says_why_a_step_is_not_tuned(tmp_path):
    bundle = save(tmp_path, floats(3, 4), "a = Relu(x) y = Mod<fmod = 1>(a, x)")
    reason = "no kernel has this operation for this type"
    assert [plan["untuned"] for plan in inspect(bundle)["plans"]] == [[{"step": 1, "reason": reason}], []]
    assert f"1 Arithmetic: {reason} (at step 1)" in nopal("inspect", bundle).stdout


@pytest.mark.parametrize(
    ("body", "bad", "message"),
    [
        ("y = Gather(table, x)", 4, "an index is out of range"),
        ("y = Gather(table, x)", -5, "an index is out of range"),
        ("y = ScatterElements(table, x, table)", 2**40, "an index is out of range"),
        ("a = Div(x, x) y = Cast<to = 1>(a)", 0, "an integer is divided by zero"),
    ],
)
def test_a_tuned_kernel_names_bad_data(body, bad, message, tmp_path):
    x = np.array([1, 2, 3, bad])
    bundle = save(tmp_path, x, body, table=floats(4))
    assert inspect(bundle)["plans"][0]["untuned"] == []
    assert message in run(bundle, x, status=2).stderr
