"""RNN, GRU and LSTM on seeded random attributes and optional inputs, against ONNX Runtime, with sizes that vary."""

import random

import numpy as np
import onnx
import onnxruntime
import pytest
from node_cases import call, write_input_list
from onnx import TensorProto, helper, numpy_helper

INPUTS, HIDDEN = 3, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": ["Relu"], "GRU": ["Sigmoid", "Relu"], "LSTM": ["HardSigmoid", "Tanh", "Relu"]}


def random_node(operator, index, rng, constants):
    def constant(*shape, optional=True):
        if optional and rng.random() < 0.5:
            return ""
        constants[name := f"w{len(constants)}"] = np.random.default_rng(len(constants)).standard_normal(shape, "f")
        return name

    direction = rng.choice(["forward", "reverse", "bidirectional"])
    ways, width = 1 + (direction == "bidirectional"), GATES[operator] * HIDDEN
    inputs = ["x", constant(ways, width, INPUTS, optional=False), constant(ways, width, HIDDEN, optional=False)]
    inputs += [constant(ways, 2 * width), rng.choice(["", "lengths"]), rng.choice(["", f"state{ways}"])]
    attributes = {"direction": direction, "hidden_size": HIDDEN} | rng.choice([{}, {"clip": 1.5}])
    if rng.random() < 0.5:
        attributes |= {"activations": ACTIVATIONS[operator] * ways}
        if operator == "LSTM":
            attributes |= {"activation_alpha": [0.3, 0.1][:ways], "activation_beta": [0.4, 0.6][:ways]}
    if operator == "GRU":
        attributes["linear_before_reset"] = rng.randint(0, 1)
    if operator == "LSTM":
        inputs += [rng.choice(["", f"state{ways}"]), constant(ways, 3 * HIDDEN)]
        attributes["input_forget"] = rng.randint(0, 1)
    outputs = [f"y{index}_{output}" for output in range(3 if operator == "LSTM" else 2)]
    return helper.make_node(operator, inputs, outputs, **attributes)


@pytest.mark.parametrize("operator", GATES)
@pytest.mark.parametrize("steps", ["4", "1..9"], ids=["unrolled", "loop"])
def test_agrees_with_onnx_runtime(operator, steps, tmp_path):
    rng, constants = random.Random(1), {}
    nodes = [random_node(operator, index, rng, constants) for index in range(24)]
    shapes = {"x": ["steps", "batch", INPUTS], "state1": [1, "batch", HIDDEN], "state2": [2, "batch", HIDDEN]}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    inputs.append(helper.make_tensor_value_info("lengths", TensorProto.INT32, ["batch"]))
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for node in nodes for name in node.output]
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "recurrent", inputs, outputs, weights)
    source, bundle = tmp_path / "model.onnx", tmp_path / "model.nopal"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), source)
    dims = ["--dim", "batch=1..3", "--dim", f"steps={steps}"]
    call("nopal", "convert", "--input", source, "--output", bundle, "--quant", "none", *dims)

    session = onnxruntime.InferenceSession(source)
    for count, lengths in [(4, [4, 1, 3]), (4, [2]), *([] if steps == "4" else [(9, [9, 5]), (1, [1])])]:
        shapes["x"][0] = count
        draw = np.random.default_rng(0).standard_normal
        sample = {name: draw((shape[0], len(lengths), shape[2]), "f") for name, shape in shapes.items()}
        sample["lengths"] = np.array(lengths, np.int32)
        listed = write_input_list(tmp_path, list(sample.values()))
        call("nopal-run", "--model", bundle, "--input_list", listed, "--output_dir", tmp_path)
        for output, expected in zip(outputs, session.run(None, sample), strict=True):
            actual = np.fromfile(tmp_path / "Result_0" / f"{output.name}.raw", np.float32)
            node = next(node for node in nodes if output.name in node.output)
            np.testing.assert_allclose(actual, expected.ravel(), 1e-4, 1e-4, err_msg=f"{output.name} of {node}")
