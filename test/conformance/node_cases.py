"""Runs ONNX's own node tests through `nopal convert --quant none` and `nopal-run`.

The tests give every operand as an input of the graph. Nopal needs some of them (shapes, axes, bounds) when it converts,
as exported models have them, so those become initializers here: see NEEDED_WHEN_CONVERTING.
"""

import json
import os
import re
import subprocess
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("NOPAL_BIN", ROOT / "build" / "bin")).resolve()

NEEDED_WHEN_CONVERTING = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "DequantizePacked": [0],
    "Dropout": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1, 2, 3, 4],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "SequenceInsert": [2],
    "Slice": [3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Squeeze": [1],
    "Tile": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}

# The tests' tolerances are for computing in these types, and Nopal's float32 is nearer the truth than that.
COARSE_TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2}

# Tests whose expected answer Nopal does not give, on purpose. They count as not passed.
KNOWN_DIFFERENCES = {
    "test_log1p_near_negative_one_float64": "`convert` warns that it rounds float64, and this input rounds to -1",
}

TRAINING = re.compile(r"training|^test_(sce|nllloss|adam|adagrad|momentum|nesterov|gradient)")
FOREIGN_TYPES = re.compile(r"STRING|COMPLEX|FLOAT[468]E|INT2$")


class Verdict(Enum):
    PASSED = "passed"
    REFUSED = "refused"
    WRONG = "wrong"
    OUT_OF_SCOPE = "out of scope"


@dataclass(frozen=True)
class Result:
    name: str
    operator: str
    verdict: Verdict
    detail: str = ""


class RefusedError(Exception):
    """The converter said that it can't convert the model."""


class WrongError(Exception):
    """A crash, a failure at run time, or a wrong answer."""


def in_scope(case: TestCase) -> bool:
    """False for strings, training, other domains, complex numbers, and floats or integers narrower than Nopal reads."""
    graph = case.model.graph
    types = [TensorProto.DataType.Name(port.type.tensor_type.elem_type) for port in [*graph.input, *graph.output]]
    return not (
        TRAINING.search(case.name)
        or any(FOREIGN_TYPES.search(name) for name in types)
        or any(step.domain for step in graph.node)
    )


def needed_inputs(step: onnx.NodeProto) -> list[int]:
    """A branch or loop is settled when converting if it decides the shape of something that it gives."""
    if step.op_type in ("If", "Loop"):
        inner = {node.op_type for field in step.attribute for node in field.g.node}
        return [0, 1] if inner & {"Optional", "Slice"} else []
    return [1] if step.op_type.startswith("Reduce") else NEEDED_WHEN_CONVERTING.get(step.op_type, [])


def names_needed_when_converting(graph: onnx.GraphProto) -> set[str]:
    needed: set[str] = set()
    for step in reversed(graph.node):
        indices = needed_inputs(step)
        needed.update(name for index, name in enumerate(step.input) if index in indices)
        needed.update(*(names_needed_when_converting(field.g) for field in step.attribute))
        if needed.intersection(step.output) and step.op_type not in ("Shape", "Size"):
            needed.update(step.input[:1] if step.op_type == "CastLike" else step.input)
            needed.update(name for field in step.attribute for inner in field.g.node for name in inner.input)
    return needed


def as_array(value: object) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def tensors_in(value: object) -> list[object]:
    """A sequence's items, nothing for an empty optional, or a tensor itself."""
    return value if isinstance(value, list) else [] if value is None else [value]


def container_flags(case: TestCase) -> list[str]:
    """They give the items of each sequence among the inputs, and name the sequences and optionals that are empty."""
    flags = []
    for port, value in zip(case.model.graph.input, case.data_sets[0][0], strict=True):
        if not tensors_in(value):
            flags.append(f"--input-value={port.name}=none")
        elif isinstance(value, list):
            shapes = ["x".join(map(str, np.shape(item))) or "scalar" for item in value]
            flags += [f"--input-shape={port.name}.{index}:{shape}" for index, shape in enumerate(shapes)]
        elif any(size.dim_param for size in port.type.tensor_type.shape.dim):
            flags.append(f"--input-shape={port.name}:{'x'.join(map(str, as_array(value).shape))}")
    return flags


def prepared(case: TestCase) -> tuple[onnx.ModelProto, list[object]]:
    """The model with its new initializers, and the values of the inputs that remain. NumPy's files can't hold int4."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    needed = names_needed_when_converting(model.graph)
    remaining = []
    for port, value in zip(model.graph.input, case.data_sets[0][0], strict=True):
        is_packed = port.type.tensor_type.elem_type in (TensorProto.INT4, TensorProto.UINT4)
        if port.type.HasField("tensor_type") and (port.name in needed or is_packed):
            model.graph.initializer.append(numpy_helper.from_array(as_array(value), port.name))
        else:
            remaining += tensors_in(value)
    if not remaining:  # an input list can't name a sample that has no files
        model.graph.input.append(onnx.helper.make_tensor_value_info("unused", TensorProto.FLOAT, [1]))
        remaining.append(np.zeros(1, np.float32))
    return model, remaining


def call(program: str, *words: object, may_refuse: bool = False) -> str:
    command = [str(word) for word in (BIN / program, *words)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300, check=False)
    if done.returncode == 2 and may_refuse:
        raise RefusedError(done.stderr)
    if done.returncode != 0:
        raise WrongError(f"{program} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def write_input_list(folder: Path, values: list[object]) -> Path:
    files = [folder / f"input_{index}.npy" for index in range(len(values))]
    for file, value in zip(files, map(as_array, values), strict=True):
        np.save(file, value.astype(np.float32) if value.dtype.name == "bfloat16" else value)
    (folder / "list.txt").write_text(" ".join(map(str, files)) + "\n")
    return folder / "list.txt"


def compare(case: TestCase, name: str, actual: np.ndarray, shape: list[int], expected: np.ndarray) -> None:
    if shape != list(expected.shape):
        raise WrongError(f"{name} has the shape {shape}, not {expected.shape}")
    coarse = COARSE_TOLERANCES.get(expected.dtype.name, 0)
    rtol, atol = (max(case.rtol, coarse), max(case.atol, coarse, 1e-6)) if "float" in expected.dtype.name else (0, 0)
    try:
        np.testing.assert_allclose(actual.reshape(shape), expected.astype(np.float32), rtol, atol)
    except AssertionError as error:
        raise WrongError(f"{name}: {error}") from error


def check(case: TestCase, folder: Path) -> None:
    model, inputs = prepared(case)
    source, bundle = folder / "model.onnx", folder / "model.nopal"
    onnx.save(model, source)
    flags = ["--quant", "none", *container_flags(case)]
    call("nopal", "convert", "--input", source, "--output", bundle, *flags, may_refuse=True)
    expectations = [tensor for value in case.data_sets[0][1] for tensor in tensors_in(value)]
    listed = write_input_list(folder, inputs)
    outcome = json.loads(call("nopal-run", "--model", bundle, "--input_list", listed, "--output_dir", folder, "--json"))
    ports = json.loads(call("nopal", "inspect", bundle, "--json"))["outputs"]
    (shapes,) = outcome.get("output_shapes", [[port["shape"] for port in ports]])
    for port, shape, expected in zip(ports, shapes, expectations, strict=True):
        file = folder / "Result_0" / (re.sub(r"[^A-Za-z0-9]", "_", port["name"]) + ".raw")
        compare(case, port["name"], np.fromfile(file, np.float32), shape, as_array(expected))


def judge(case: TestCase, original: TestCase) -> Result:
    """A test that spells an operator out in others counts for the operator of its original."""
    operator = original.model.graph.node[-1].op_type
    if not (in_scope(case) and in_scope(original)):
        return Result(case.name, operator, Verdict.OUT_OF_SCOPE)
    with tempfile.TemporaryDirectory() as folder:
        try:
            check(case, Path(folder))
        except RefusedError as error:
            return Result(case.name, operator, Verdict.REFUSED, str(error))
        except WrongError as error:
            return Result(case.name, operator, Verdict.WRONG, str(error))
    return Result(case.name, operator, Verdict.PASSED)


def collect_cases() -> list[TestCase]:
    with warnings.catch_warnings(action="ignore"):  # the tests divide by zero on purpose
        return sorted(node.collect_testcases(None), key=lambda case: case.name)


def run_all(cases: list[TestCase]) -> list[Result]:
    by_name = {case.name: case for case in cases}
    originals = [by_name.get(case.name.split("_expanded")[0], case) for case in cases]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(judge, cases, originals))
