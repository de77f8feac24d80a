"""The operators with the most modes, on seeded random attributes and at several sizes, against ONNX Runtime.

ONNX's node tests have fixed sizes and few combinations. Here one bundle serves a range of batches and picture sizes.
"""

import random

import numpy as np
import onnx
import onnxruntime
import pytest
from node_cases import call, write_input_list
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 4
NODES = 40
DIMS = ["--dim", "batch=1..2", "--dim", "height=9..14", "--dim", "width=9..14"]
SHAPES = [(2, CHANNELS, 14, 14), (1, CHANNELS, 9, 12), (2, CHANNELS, 11, 10)]
PADDINGS = ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def weights(rng, *shape):
    return np.random.default_rng(rng.getrandbits(32)).standard_normal(shape, np.float32)


def window(rng, paddings=PADDINGS, dilates=True):
    """ONNX Runtime pads automatically only without dilation, and differently when the stride exceeds the kernel."""
    kernel, padding = [rng.randint(1, 4) for _ in range(2)], rng.choice(paddings)
    if padding != "NOTSET":
        return {"kernel_shape": kernel, "strides": [rng.randint(1, size) for size in kernel], "auto_pad": padding}
    pads = [rng.randrange(size) for size in kernel * 2]
    attributes = {"kernel_shape": kernel, "strides": [rng.randint(1, 3) for _ in kernel], "pads": pads}
    return attributes | ({"dilations": [rng.randint(1, 2) for _ in kernel]} if dilates else {})


def conv(rng):
    attributes, group = window(rng), rng.choice([1, 2, 4])
    operands = [weights(rng, 8, CHANNELS // group, *attributes["kernel_shape"]), weights(rng, 8)]
    return "Conv", operands, attributes | {"group": group}


def conv_transpose(rng):
    attributes, group = window(rng), rng.choice([1, 2, 4])
    if "pads" in attributes:
        attributes["output_padding"] = [rng.randrange(stride) for stride in attributes["strides"]]
    operands = [weights(rng, CHANNELS, 3, *attributes["kernel_shape"]), weights(rng, 3 * group)]
    return "ConvTranspose", operands, attributes | {"group": group}


def max_pool(rng):
    attributes = window(rng)
    return "MaxPool", [], attributes | ({"ceil_mode": rng.randint(0, 1)} if "pads" in attributes else {})


def average_pool(rng):
    modes = {"ceil_mode": rng.randint(0, 1), "count_include_pad": rng.randint(0, 1)}
    attributes = window(rng, ["NOTSET"] if modes["ceil_mode"] else PADDINGS)
    if all(modes.values()):
        attributes.pop("dilations", None)  # which is refused
    return "AveragePool", [], attributes | modes


def resize(rng):
    coordinates = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {
        "mode": rng.choice(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": rng.choice(coordinates),
        "nearest_mode": rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    scales = np.array([1, 1, *rng.choices([0.5, 1, 2, 4], k=2)], np.float32)
    return "Resize", [None, scales], attributes


def slice_(rng):
    step = rng.choice([1, 2, 3, -1, -2])
    low, high = rng.choice([0, 1, 3, -9, -(2**62)]), rng.choice([5, 9, 12, -1, -3, 2**62])
    start, end = (low, high) if step > 0 else (high, low)
    return "Slice", [np.array([value]) for value in (start, end, rng.choice([2, -1]), step)], {}


def pad(rng):
    before, after = ([0, 0, rng.randint(-1, 3), rng.randint(-1, 3)] for _ in range(2))
    return "Pad", [np.array(before + after)], {"mode": rng.choice(["constant", "edge", "reflect"])}


def einsum(rng):
    right = "c" + rng.choice(["o", "op", "oo", "ocp"])
    result = rng.sample("bchwo", rng.randint(1, 5))
    return "Einsum", [weights(rng, *[CHANNELS] * len(right))], {"equation": f"bchw,{right}->{''.join(result)}"}


def grid_sample(rng):
    attributes = {
        "mode": rng.choice(["nearest", "linear"]),
        "padding_mode": rng.choice(["zeros", "border", "reflection"]),
        "align_corners": rng.randint(0, 1),
    }
    return "GridSample", ["grid"], attributes


def fused(rng):
    """What ONNX Runtime's optimizer leaves in files."""
    vectors = [weights(rng, CHANNELS) for _ in range(3)]
    operator, operands, attributes = rng.choice(
        [
            ("Gelu", [], {}),
            ("BiasGelu", vectors[:1], {}),
            ("FastGelu", vectors[: rng.randint(0, 1)], {}),
            ("QuickGelu", [], {"alpha": rng.choice([1.0, 1.702])}),
            ("FusedMatMul", [weights(rng, CHANNELS, CHANNELS)], {"alpha": 0.5, "transB": rng.randint(0, 1)}),
            ("SkipLayerNormalization", ["rows", *vectors[: rng.randint(1, 3)]], {}),
            ("SkipSimplifiedLayerNormalization", ["rows", *vectors[: rng.randint(1, 2)]], {"epsilon": 1e-3}),
        ]
    )
    return operator, operands, attributes | {"domain": "com.microsoft"}


def model_of(draw, rng):
    shared = [
        helper.make_node("Slice", ["x", "zero", "two", "one"], ["pairs"]),
        helper.make_node("Transpose", ["pairs"], ["grid"], perm=[0, 2, 3, 1]),
        helper.make_node("Reshape", ["x", "as_rows"], ["rows"]),
    ]
    constants = {
        "zero": np.array([0]),
        "one": np.array([1]),
        "two": np.array([2]),
        "as_rows": np.array([0, -1, CHANNELS]),
    }
    nodes = []
    for index in range(NODES):
        operator, operands, attributes = draw(rng)
        names = ["rows" if draw is fused else "x"]
        for operand in operands:
            names.append(f"w{len(constants)}" if isinstance(operand, np.ndarray) else operand or "")
            if isinstance(operand, np.ndarray):
                constants[names[-1]] = operand
        nodes.append(helper.make_node(operator, names, [f"y{index}"], **attributes))
    graph = helper.make_graph(
        shared + nodes,
        "random",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", CHANNELS, "height", "width"])],
        [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None) for node in nodes],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9), nodes


@pytest.mark.parametrize(
    "draw", [conv, conv_transpose, max_pool, average_pool, resize, slice_, pad, einsum, grid_sample, fused]
)
def test_agrees_with_onnx_runtime(draw, tmp_path):
    rng = random.Random(1)
    model, nodes = model_of(draw, rng)
    source, bundle = tmp_path / "model.onnx", tmp_path / "model.nopal"
    onnx.save(model, source)
    call("nopal", "convert", "--input", source, "--output", bundle, "--quant", "none", *DIMS)
    session = onnxruntime.InferenceSession(source)
    for shape in SHAPES:
        x = weights(rng, *shape)
        call("nopal-run", "--model", bundle, "--input_list", write_input_list(tmp_path, [x]), "--output_dir", tmp_path)
        for node, expected in zip(nodes, session.run(None, {"x": x}), strict=True):
            actual = np.fromfile(tmp_path / "Result_0" / f"{node.output[0]}.raw", np.float32)
            np.testing.assert_allclose(actual, expected.ravel(), 1e-4, 1e-4, err_msg=f"at {shape}: {node}")
