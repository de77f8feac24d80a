"""Models that are malformed or out of all proportion are refused with their cause, in bounded time."""

import resource

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper
from programs import convert

HEADER = '<ir_version: 8, opset_import: ["" : 17, "local" : 1]>\n'


def limit_time():
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


def refusal(folder, model):
    (folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    done = convert(folder / "model.onnx", folder / "b.nopal", "--quant", "none", status=2, preexec_fn=limit_time)
    assert not (folder / "b.nopal").exists()
    return done.stderr


def from_x_to_y(nodes, constants="", functions=""):
    return onnx.parser.parse_model(
        f"{HEADER} g (float[1, 1, 2] x) => (float[] y) <{constants}> {{ {nodes} }} {functions}"
    )


def test_a_cycle_through_a_branch(tmp_path):
    branch = "b () => (float[] z) { z = Neg(y) }"
    model = from_x_to_y(f"y = If <then_branch = {branch}, else_branch = {branch}> (c)", "bool c = {1}")
    assert "cycle through 'y'" in refusal(tmp_path, model)


@pytest.mark.parametrize("size", [2**63 - 1, 2**62, 2**32, 2**19])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Tile(x, sizes)",
        "s = Slice(x, zero, one, two) y = Expand(s, sizes)",
        "c = ConstantOfShape(sizes) y = ReduceSum(c)",
        "p = Concat <axis = 0> (sizes, sizes) y = Pad(x, p)",
        "y = Resize(x, , , sizes)",
        "y = Reshape(x, sizes)",
    ],
)
def test_sizes_that_overflow(tmp_path, nodes, size):
    constants = f"int64[3] sizes = {{{size}, {size}, {size}}}"
    constants += ", int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}"
    assert "node" in refusal(tmp_path, from_x_to_y(nodes, constants))


def test_an_arena_beyond_this_machines_memory(tmp_path):
    model = from_x_to_y("t = Tile(x, sizes) y = ReduceSum(t)", "int64[3] sizes = {65536, 65536, 31}")
    assert "memory" in refusal(tmp_path, model)


def field(number, contents):
    """A message as a field of another, since Protobuf itself won't nest them so deep."""
    length, size = b"", len(contents)
    while size >= 128:
        length, size = length + bytes([size % 128 + 128]), size // 128
    return bytes([number * 8 + 2]) + length + bytes([size]) + contents


@pytest.mark.parametrize("depth", [80, 5000])
def test_branches_that_nest_too_deep(tmp_path, depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    assert "nest more than 64 deep" in refusal(tmp_path, field(7, graph))


def test_functions_that_double_at_each_level(tmp_path):
    def function(level, body):
        return f'<domain: "local", opset_import: ["" : 17, "local" : 1]> F{level} (a) => (c) {{ {body} }}'

    functions = [function(level, f"b = local.F{level + 1}(a) c = local.F{level + 1}(b)") for level in range(50)]
    model = from_x_to_y("y = local.F0(x)", functions=" ".join([*functions, function(50, "c = Neg(a)")]))
    assert "expand to more than" in refusal(tmp_path, model)


@pytest.mark.parametrize("location", ["../secret.bin", "linked/secret.bin", "link.bin", "linked/model/../secret.bin"])
def test_external_data_outside_the_models_folder(tmp_path, location):
    folder = tmp_path / "model"
    folder.mkdir()
    np.ones(2, np.float32).tofile(tmp_path / "secret.bin")
    (folder / "linked").symlink_to(tmp_path)
    (folder / "link.bin").symlink_to("../secret.bin")
    model = from_x_to_y("y = Add(x, w)")
    weights = helper.make_tensor("w", TensorProto.FLOAT, [2], [0, 0])
    weights.ClearField("float_data")
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=location)
    model.graph.initializer.append(weights)
    assert "outside the model's folder" in refusal(folder, model)
