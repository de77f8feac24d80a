"""Operators that ONNX's node tests cover thinly or not at all.

The oracle is ONNX Runtime. Where it has an operator only for GPUs, it runs the same in standard operators; where it
lacks a standard one, ONNX's reference implementation serves.
"""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from node_cases import call, write_input_list
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def integers(limit, *shape, kind=np.int32):
    return RNG.integers(limit, size=shape).astype(kind)


def model_of(body, inputs, constants, opset):
    """Its outputs are the tensors whose names begin with y."""
    text = body.replace("ms.", "com.microsoft.")
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1]> g () => () {{ {text} }}'
    )
    graph = model.graph
    for name, value in inputs.items():
        graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        )
    graph.output.extend(onnx.ValueInfoProto(name=y) for node in graph.node for y in node.output if y.startswith("y"))
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    return model


def check(folder, body, inputs, constants, meaning=None, opset=20):
    source, bundle = folder / "model.onnx", folder / "model.nopal"
    onnx.save(model_of(body, inputs, constants, opset), source)
    call("nopal", "convert", "--input", source, "--output", bundle, "--quant", "none")
    call(
        "nopal-run",
        "--model",
        bundle,
        "--input_list",
        write_input_list(folder, [*inputs.values()]),
        "--output_dir",
        folder,
    )
    model = model_of(meaning or body, inputs, constants, opset)
    oracle = ReferenceEvaluator(model) if opset > 21 else onnxruntime.InferenceSession(model.SerializeToString())
    ports = json.loads(call("nopal", "inspect", bundle, "--json"))["outputs"]
    for port, expected in zip(ports, oracle.run(None, inputs), strict=True):
        actual = np.fromfile(folder / f"Result_0/{port['name']}.raw", np.float32).reshape(port["shape"])
        tolerance = 1e-4 if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            actual, expected.astype(np.float32), tolerance, tolerance, err_msg=port["name"], strict=True
        )


def test_fused_layers(tmp_path):
    body = """
        y0 = ms.FusedConv<activation = "Relu", pads = [1, 0, 1, 0], strides = [2, 1]>(x, w, b)
        y1 = ms.FusedConv<activation = "Clip", activation_params = [-1.0, 2.0]>(x, w)
        y2 = ms.FusedConv<activation = "HardSigmoid", activation_params = [0.1, 0.4]>(x, w, b, y1)
        y3 = ms.FusedConv<activation = "LeakyRelu", activation_params = [0.2]>(x, w, b)
        y4 = ms.FusedGemm<activation = "Tanh", alpha = 0.5, transB = 1>(rows, square, b)
        y5 = ms.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3, beta = 2.0>(rows, square, b)
        y6 = ms.FusedGemm<activation = "Selu", activation_alpha = 1.5, activation_gamma = 2.0>(rows, square)
        y7 = ms.TransposeMatMul<transB = 1>(rows, square)
    """
    constants = {"w": normal(4, 3, 3, 2), "b": normal(4), "square": normal(4, 4)}
    check(tmp_path, body, {"x": normal(2, 3, 6, 5), "rows": normal(3, 4)}, constants)


def test_embeddings(tmp_path):
    body = """
        y0, y1, y2 = ms.EmbedLayerNormalization(ids, kinds, words, places, segments, gain, bias, mask)
        y3, y4 = ms.EmbedLayerNormalization<epsilon = 0.1>(ids, , words, places, , gain, bias, , positions)
    """
    mask = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    inputs = {"ids": integers(9, 2, 5), "kinds": integers(2, 2, 5), "mask": mask, "positions": integers(7, 2, 5)}
    tables = {"words": normal(9, 8), "places": normal(7, 8), "segments": normal(2, 8)}
    check(tmp_path, body, inputs, tables | {"gain": normal(8), "bias": normal(8)})


def test_matrices(tmp_path):
    matrices = np.stack([normal(5, 5) + 3 * np.eye(5, dtype=np.float32), np.eye(5, dtype=np.float32)[[1, 0, 4, 2, 3]]])
    body = "y0 = ms.Inverse(x)  y1 = Det(x)  y2 = Det(singular)  y3 = ms.Trilu<upper = 0>(x)"
    check(tmp_path, body, {"x": matrices, "singular": np.ones((3, 3), np.float32)}, {})


def test_operators_from_before_the_standard(tmp_path):
    body = """
        y0 = Affine<alpha = 2.0, beta = 1.0>(x)  y1 = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x)
        y2 = ScaledTanh<alpha = 2.0, beta = 0.3>(x)  y3 = ParametricSoftplus<alpha = 2.0, beta = 0.3>(x)
        y4 = Crop<border = [1, 2, 0, 1]>(x)  y5 = Crop<border = [1, 0, 0, 0], scale = [2, 3]>(x)
        y6 = Scale<scale = 3.0>(x)  y7 = DynamicSlice(x, one, three, three)
        y8 = ms.ExpandDims(x, axis)  y9 = ms.Range(axis, five)
    """
    constants = {"one": [1], "three": [3], "axis": np.int32(-1), "five": np.int32(5)}
    check(tmp_path, body, {"x": normal(1, 3, 6, 5)}, constants, opset=8)


def test_operators_of_diffusion_models(tmp_path):
    body = """
        y0 = ms.GroupNorm<groups = 2, activation = 0>(x, gain, bias)
        y1, y2 = ms.SkipGroupNorm<groups = 2, activation = 1, epsilon = 0.1>(x, gain, bias, skipped, bias)
        y3 = ms.NhwcConv<pads = [1, 1, 1, 1]>(x, w, bias)
        y4 = ms.BiasAdd(x, bias, y3)
        y5 = ms.BiasSplitGelu(x, bias)
        y6 = ms.GemmFastGelu(x, square, bias)
        y7 = ms.BiasSoftmax<axis = 3, is_inner_broadcast = 1>(x, by_picture)
        y8 = ms.BiasSoftmax<axis = 3, is_inner_broadcast = 0>(x, by_column)
        t = Transpose<perm = [0, 3, 1, 2]>(x)
        y9 = ms.GroupNorm<groups = 2, activation = 0, channels_last = 0>(t, gain, bias)
    """
    meaning = """
        t = Transpose<perm = [0, 3, 1, 2]>(x)  n = GroupNormalization<num_groups = 2>(t, gain, bias)
        y0 = Transpose<perm = [0, 2, 3, 1]>(n)
        s = Sum(x, by_picture, bias)  u = Transpose<perm = [0, 3, 1, 2]>(s)
        v = GroupNormalization<num_groups = 2, epsilon = 0.1>(u, gain, bias)  m = Transpose<perm = [0, 2, 3, 1]>(v)
        gate = Sigmoid(m)  y1 = Mul(m, gate)  y2 = Identity(s)
        f = Transpose<perm = [0, 3, 1, 2]>(w)  c = Conv<pads = [1, 1, 1, 1]>(t, f, bias)
        y3 = Transpose<perm = [0, 2, 3, 1]>(c)
        y4 = Sum(x, bias, y3)
        b = Add(x, bias)  left, right = Split<axis = 3, num_outputs = 2>(b)  g = Gelu(right)  y5 = Mul(left, g)
        p = MatMul(x, square)  y6 = ms.FastGelu(p, bias)
        i = Add(x, by_picture)  y7 = Softmax(i)
        o = Add(x, by_column)  y8 = Softmax(o)
        y9 = Identity(n)
    """
    skipped = normal(2, 6)
    constants = {"gain": normal(6), "bias": normal(6), "w": normal(6, 3, 3, 6), "square": normal(6, 6)}
    constants |= {"skipped": skipped, "by_picture": skipped[:, None, None], "by_column": normal(1, 1, 4, 6)}
    check(tmp_path, body, {"x": normal(2, 3, 4, 6)}, constants, meaning, opset=21)


def test_positions_of_maxima(tmp_path):
    body = """
        y0, y1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        y2 = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(y0, y1)
        y3, y4 = MaxPool<kernel_shape = [3, 2], pads = [1, 0, 2, 1], dilations = [1, 2], storage_order = 1>(x)
        y5, y6 = MaxPool<kernel_shape = [3, 3], strides = [2, 4], ceil_mode = 1>(x)
        y7, y8 = MaxPool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(x)
    """
    check(tmp_path, body, {"x": normal(2, 3, 6, 8).round()}, {})


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_grams(mode, tmp_path):
    body = f"""y = TfIdfVectorizer<mode = "{mode}", min_gram_length = 1, max_gram_length = 3, max_skip_count = 2,
        pool_int64s = [0, 2, 0, 1, 2, 2, 1, 0, 1], ngram_counts = [0, 2, 6], ngram_indexes = [4, 0, 1, 3, 2],
        weights = [0.5, 2.0, 3.0, 4.0, 5.0]>(x)"""
    check(tmp_path, body, {"x": integers(3, 3, 12)}, {})


def test_bit_streams(tmp_path):
    body, inputs = "", {}
    for index, (radix, digits) in enumerate([(2, 1), (7, 1), (256, 1), (3, 5), (5, 27), (200, 8)]):
        inputs[f"x{index}"] = integers(radix, 2, 37, kind=np.uint8)
        for word in (2, 12):
            digit_groups = f"radix = {radix}, group_size = {digits}"
            body += f"p{index}{word} = Pack<{digit_groups}, output_type = {word}>(x{index})\n"
            body += f"ya{index}{word} = Cast<to = 2>(p{index}{word})\n"
            body += f"yb{index}{word} = Unpack<{digit_groups}>(p{index}{word}, count)\n"
    check(tmp_path, body, inputs, {"count": np.array(37)}, opset=29)


def test_gguf_formats(tmp_path):
    blocks = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}
    sizes = {name: 8 * size for name, size in blocks.items()} | {"nvfp4": 144, "q1_0": 36, "q2_0": 72}
    sizes |= {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292}
    sizes |= {"iq4_xs": 136, "tq1_0": 54, "tq2_0": 66}
    body = "\n".join(f'y{name} = DequantizePacked<format = "gguf:{name}", shape = [8, 256]>({name})' for name in sizes)
    constants = {name: integers(256, 8 * size, kind=np.uint8) for name, size in sizes.items()}
    with np.errstate(all="ignore"):
        check(tmp_path, body, {"unused": normal(1)}, constants, opset=29)
