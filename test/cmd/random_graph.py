"""An ONNX graph under construction, which knows each tensor's shape in each of the runs that will test it.

A size is an array with one number for each run, so the same arithmetic serves fixed and dynamic sizes.
"""

import itertools
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

RUNS = 4  # at the upper bounds, at the lower bounds, and twice between
MOST_ELEMENTS = 40_000


def size(number):
    return np.broadcast_to(number, RUNS)


def is_fixed(sizes):
    return bool(np.all(sizes == sizes[..., :1]))


@dataclass(eq=False)
class Tensor:
    name: str
    shape: np.ndarray  # [axis, run]

    @property
    def rank(self):
        return len(self.shape)

    def fixed(self, axis):
        """The size of an axis if every run has the same, and else None."""
        return int(self.shape[axis, 0]) if is_fixed(self.shape[axis]) else None

    def shape_with(self, axes, sizes):
        shape = self.shape.copy()
        shape[axes] = sizes
        return shape


class UnsuitableError(Exception):
    """A block doesn't suit the tensor that it was drawn for."""


def require(condition):
    if not condition:
        raise UnsuitableError


class RandomGraph:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.rng.choice([11, 13, 17, 18, 20])
        self.nodes, self.inputs, self.tensors = [], [], []
        self.serial = itertools.count()  # for names
        self.inner_nodes, self.inner_tensors = [], []  # of branches and loops
        self.constants, self.shareable, self.symbols = {}, {}, {}

    def chance(self, probability):
        return self.rng.random() < probability

    def symbol(self, name, lower, upper):
        sizes = np.array([upper, lower, *self.numbers.integers(lower, upper + 1, RUNS - 2)])
        self.symbols[tuple(sizes)] = name  # two that are equal in every run are one
        return sizes

    def input(self, shape):
        self.inputs.append(Tensor(f"x{len(self.inputs)}", np.array([size(axis) for axis in shape])))
        self.tensors.append(self.inputs[-1])
        return self.inputs[-1]

    def constant(self, value):
        value = np.asarray(value)
        name = f"c{len(self.constants)}"
        self.constants[name] = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        return name

    def shared(self, key, make):
        """A new constant, or at times an earlier one of its kind."""
        if key not in self.shareable or self.chance(0.6):
            self.shareable[key] = self.constant(make())
        return self.shareable[key]

    def weights(self, *shape, terms):
        """They keep the variance of a sum of so many terms."""
        return self.shared(("weights", shape, terms), lambda: self.numbers.standard_normal(shape) / np.sqrt(terms))

    def offsets(self, *shape):
        return self.shared(("offsets", shape), lambda: self.numbers.normal(0, 0.5, shape))

    def gains(self, *shape, signed=True):
        signs = self.numbers.choice([1, 1, -1], shape) if signed else 1
        return self.shared(("gains", shape, signed), lambda: signs * self.numbers.uniform(0.5, 1.5, shape))

    def node(self, kind, *operands, outputs=1, **attributes):
        """The names of a new node's outputs. An operand is a tensor, a name, or else the value of a constant."""
        inputs = [x.name if isinstance(x, Tensor) else x if isinstance(x, str) else self.constant(x) for x in operands]
        stem = f"{kind}{next(self.serial)}"
        names = [stem + "_" * index for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def tensor(self, name, shape):
        """Offers a float tensor to later blocks."""
        shape = np.array([size(axis) for axis in shape], np.int64).reshape(-1, RUNS)
        require(len(shape) <= 6 and np.all(shape > 0) and shape.prod(axis=0).max() <= MOST_ELEMENTS)
        self.tensors.append(Tensor(name, shape))
        return self.tensors[-1]

    def op(self, kind, *operands, shape=None, **attributes):
        """By default, the result has the shape of the tensors among the operands, broadcast."""
        if shape is None:
            shapes = [x.shape for x in operands if isinstance(x, Tensor)]
            shape = np.array([np.broadcast_shapes(*(each[:, run] for each in shapes)) for run in range(RUNS)]).T
        return self.tensor(self.node(kind, *operands, **attributes)[0], shape)

    def op_on_axes(self, kind, x, axes, shape, **attributes):
        """The axes became an operand in opset 13 or 18."""
        since = 13 if kind in ("Squeeze", "Unsqueeze", "ReduceSum") else 18
        if self.opset < since:
            return self.op(kind, x, shape=shape, axes=axes, **attributes)
        return self.op(kind, x, axes, shape=shape, **attributes)

    def axis(self, x):
        require(x.rank > 0)
        return 1 if x.rank > 1 and self.chance(0.4) else self.rng.randrange(x.rank)

    def spelt(self, x, axis):
        """An axis, counted from either end."""
        return axis - x.rank * self.chance(0.3)

    def partner(self, x, fits):
        """Some tensor that fits, and if possible not x."""
        return self.rng.choice([other for other in self.tensors if other is not x and fits(other)] or [x])

    def attempt(self, block, x):
        """Adds the whole block or nothing."""
        nodes, tensors = len(self.nodes), len(self.tensors)
        try:
            block(self, x)
        except UnsuitableError:
            del self.nodes[nodes:], self.tensors[tensors:]

    def subgraph(self, inputs, build):
        """Of the nodes that `build` adds. It returns the outputs, which like the inputs are names with their types."""
        nodes, tensors = len(self.nodes), len(self.tensors)
        outputs = build()
        inner, self.nodes[nodes:] = self.nodes[nodes:], []
        self.inner_nodes += inner
        self.inner_tensors += self.tensors[tensors:]
        del self.tensors[tensors:]
        ports = [[helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs)]
        return helper.make_graph(inner, "inner", *ports)

    def model(self):
        """Its outputs are most of the loose ends, and a few tensors that are also used."""
        used = {name for node in self.nodes + self.inner_nodes for name in node.input}
        made = [x for x in self.tensors if x not in self.inputs]
        outputs = [x for x in made if x is made[-1] or self.chance(0.04 if x.name in used else 0.9)]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info(x.name, TensorProto.FLOAT, self.declared(x)) for x in self.inputs],
            [helper.make_tensor_value_info(x.name, TensorProto.FLOAT, None) for x in outputs],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in used],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)

    def declared(self, x):
        return [x.fixed(axis) or self.symbols[tuple(x.shape[axis])] for axis in range(x.rank)]

    def dim_flags(self):
        return [word for sizes, name in self.symbols.items() for word in ("--dim", f"{name}={sizes[1]}..{sizes[0]}")]

    def samples(self):
        """The inputs of each run. They are off centre, so that zero points matter."""
        mean = self.rng.choice([0, 0.5, -1])
        return [
            {x.name: self.numbers.normal(mean, 1, x.shape[:, run]).astype(np.float32) for x in self.inputs}
            for run in range(RUNS)
        ]
