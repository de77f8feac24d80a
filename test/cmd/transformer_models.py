"""Small transformers, spelt as the exporters spell them, and a way to run any model beside ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from oracle import plain_session
from programs import nopal_run

Sample = dict[str, NDArray[Any]]
Operand = str | ArrayLike

HEADS, SIZE, WORDS = 4, 12, 300
WIDTH = HEADS * SIZE
LOWEST = float(np.finfo(np.float32).min)
DIMS = ["--dim", "batch=1..3", "--dim", "tokens=1..80"]


class Model:
    """A terse ONNX graph. Operands that are not names become initializers: int64, bool or float32."""

    def __init__(self, opset: int = 17) -> None:
        self.opset, self.rng = opset, np.random.default_rng(3)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, *shape: int | str, dtype: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def many(self, count: int, kind: str, *operands: Operand, **attributes: Any) -> list[str]:
        domain, _, kind = kind.rpartition("::")
        outputs = [f"{kind.lower()}{len(self.nodes)}_{index}" for index in range(count)]
        inputs = [self.name_of(operand) for operand in operands]
        self.nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **attributes))
        return outputs

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.many(1, kind, *operands, **attributes)[0]

    def random(self, *shape: int) -> NDArray[np.float32]:
        return self.rng.standard_normal(shape, np.float32)

    def linear(self, x: str, outputs: int = WIDTH, inputs: int = WIDTH) -> str:
        return self.op(
            "Add", self.op("MatMul", x, self.random(inputs, outputs) / inputs**0.5), self.random(outputs) / 9
        )

    def heads(self, x: str, perm: tuple[int, ...] = (0, 2, 1, 3), count: int = HEADS) -> str:
        return self.op("Transpose", self.op("Reshape", x, [0, 0, count, SIZE]), perm=perm)

    def joined(self, x: str) -> str:
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def mean(self, x: str) -> str:
        return self.op("ReduceMean", x, axes=[-1])

    def save(self, path: Path, *outputs: str) -> Path:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "transformer", self.inputs, results, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        return path


def layer_norm(m: Model, x: str) -> str:
    centred = m.op("Sub", x, m.mean(x))
    deviation = m.op("Sqrt", m.op("Add", m.mean(m.op("Pow", centred, 2.0)), 1e-5))
    return m.op("Add", m.op("Mul", m.op("Div", centred, deviation), 1 + m.random(WIDTH) / 9), m.random(WIDTH) / 9)


def gelu(m: Model, x: str) -> str:
    return m.op("Mul", m.op("Mul", x, m.op("Add", m.op("Erf", m.op("Div", x, 2**0.5)), 1.0)), 0.5)


def eager_attention(m: Model, x: str, mask: str) -> str:
    """BERT's."""
    shown = m.op("Cast", m.op("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT)
    scores = m.op("Div", m.op("MatMul", m.heads(m.linear(x)), m.heads(m.linear(x), (0, 2, 3, 1))), SIZE**0.5)
    weights = m.op("Softmax", m.op("Add", scores, m.op("Mul", m.op("Sub", 1.0, shown), LOWEST)))
    return m.joined(m.op("MatMul", weights, m.heads(m.linear(x))))


def encoder(path: Path) -> Path:
    """Two layers of BERT with no positions, so that padding may stand on either side."""
    m = Model()
    ids, mask = (m.input(name, "batch", "tokens", dtype=TensorProto.INT64) for name in ("ids", "mask"))
    x = layer_norm(m, m.op("Gather", m.random(WORDS, WIDTH), ids))
    for _ in range(2):
        x = layer_norm(m, m.op("Add", m.linear(eager_attention(m, x, mask)), x))
        x = layer_norm(m, m.op("Add", m.linear(gelu(m, m.linear(x, 2 * WIDTH)), WIDTH, 2 * WIDTH), x))
    return m.save(path, x)


def run(
    bundle: Path, samples: list[Sample], outputs: list[str], *flags: object, **options: Any
) -> list[list[NDArray[np.float32]]]:
    """Each sample's outputs, flat."""
    work, lines = bundle.parent, []
    for index, sample in enumerate(samples):
        for name, array in sample.items():
            np.save(work / f"{index}_{name}.npy", array)
        lines.append(" ".join(f"{name}:={work}/{index}_{name}.npy" for name in sample) + "\n")
    (work / "list.txt").write_text("".join(lines))
    nopal_run(bundle, "--input_list", work / "list.txt", "--output_dir", work / "results", *flags, **options)
    folders = [work / f"results/Result_{index}" for index in range(len(samples))]
    return [[np.fromfile(folder / f"{name}.raw", np.float32) for name in outputs] for folder in folders]


def check_against_oracle(model: Path, bundle: Path, samples: list[Sample]) -> None:
    session = plain_session(model)
    results = run(bundle, samples, [output.name for output in session.get_outputs()])
    for sample, outputs in zip(samples, results, strict=True):
        for actual, expected in zip(outputs, session.run(None, sample), strict=True):
            np.testing.assert_allclose(actual, expected.ravel(), rtol=1e-4, atol=2e-5)


def steps_of(dumps: Path) -> list[list[str]]:
    """The primitive and the stages of each node of the optimized graph, in a folder that --dump-ir has filled."""
    lines = min(dumps.glob("*-name_tensors.ir")).read_text().splitlines()
    calls = [line.split(" = ", 1)[1] for line in lines if line.startswith("%")]
    return [[part.split()[0] for part in call.split(" | ")] for call in calls]
