"""The blocks of which random graphs are made. Each takes a graph and a tensor, and adds nodes that read it.

Every block is continuous and keeps its values moderate, so that two right answers are close. Where ONNX Runtime departs
from the standard, or refuses what it allows, the blocks stay away.
"""

import numpy as np
from onnx import TensorProto
from random_graph import RandomGraph, is_fixed, require, size

CHANNELS = [1, 2, 3, 4, 4, 6, 8, 8, 12, 16, 17, 24, 33, 70]
FAR = 2**62
BLOCKS = {}


def block(weight):
    def register(function):
        BLOCKS[function] = weight
        return function

    return register


def channels_of(x):
    require(x.rank >= 2 and x.fixed(1))
    return x.fixed(1)


def divisor(g, number):
    return g.rng.choice([each for each in range(1, number + 1) if number % each == 0])


# Windows


def window(g, x, dilates=True, ceil_mode=False):
    """Attributes, and the sizes that they give."""
    require(3 <= x.rank <= 5)
    sizes, axes = x.shape[2:], x.rank - 2
    square = g.chance(0.6)

    def draw(*choices):
        return np.array([g.rng.choice(choices)] * axes if square else g.rng.choices(choices, k=axes))

    kernel, strides = draw(1, 1, 2, 3, 3, 3, 4, 5), draw(1, 1, 1, 2, 2, 3)
    attributes = {"kernel_shape": kernel.tolist(), "strides": strides.tolist()}
    if g.chance(0.15) and np.all(strides <= kernel):
        return attributes | {"auto_pad": g.rng.choice(["SAME_UPPER", "SAME_LOWER"])}, -(-sizes // strides[:, None])

    dilations = draw(1, 1, 1, 2, 3) if dilates else np.ones(axes, int)
    require(np.all(sizes >= dilations[:, None]))  # or a window might see only padding
    pads = g.rng.choice([np.tile(kernel // 2, 2), np.zeros(2 * axes, int), g.numbers.integers(np.tile(kernel, 2))])
    room = sizes + (pads[:axes] + pads[axes:] - (kernel - 1) * dilations - 1)[:, None]
    require(np.all(room >= 0))
    steps = room // strides[:, None]
    if ceil_mode:
        steps = -(-room // strides[:, None])
        require(np.all(steps * strides[:, None] < sizes + pads[:axes, None]))  # ONNX Runtime is of two minds otherwise
        attributes["ceil_mode"] = 1
    attributes |= {"dilations": dilations.tolist()} if dilates else {}
    is_valid = not pads.any() and not ceil_mode and g.chance(0.3)
    return attributes | ({"auto_pad": "VALID"} if is_valid else {"pads": pads.tolist()}), steps + 1


def convolve(g, x, channels, groups, attributes, sizes):
    filter_shape = (channels_of(x) // groups, *attributes["kernel_shape"])
    weights = g.weights(channels, *filter_shape, terms=np.prod(filter_shape))
    bias = [g.offsets(channels)] if g.chance(0.5) else []
    return g.op("Conv", x, weights, *bias, shape=[x.shape[0], channels, *sizes], group=groups, **attributes)


def same_size_conv(g, x, channels=None, kernel=None):
    require(3 <= x.rank <= 5)
    axes, kernel = x.rank - 2, kernel or g.rng.choice([1, 3])
    groups = channels_of(x) if channels is None and g.chance(0.4) else 1
    attributes = {"kernel_shape": [kernel] * axes, "pads": [kernel // 2] * 2 * axes}
    return convolve(g, x, channels or channels_of(x), groups, attributes, x.shape[2:])


@block(14)
def conv(g, x):
    groups = g.rng.choice([1, 1, channels_of(x), divisor(g, channels_of(x))])
    channels = g.rng.choice(CHANNELS) if groups == 1 else groups * g.rng.choice([1, 1, 1, 2, 3])
    y = convolve(g, x, channels, groups, *window(g, x))
    y = batch_norm(g, y) if g.chance(0.4) else y
    return activation(g, y) if g.chance(0.5) else y


@block(2)
def conv_transpose(g, x):
    require(3 <= x.rank <= 4)
    kernel, strides, dilations = (g.numbers.integers(1, end, x.rank - 2) for end in (5, 3, 3))
    before, after, extra = g.numbers.integers(kernel), g.numbers.integers(kernel), g.numbers.integers(strides)
    groups, each = divisor(g, channels_of(x)), g.rng.randint(1, 4)
    sizes = (x.shape[2:] - 1) * strides[:, None] + ((kernel - 1) * dilations + 1 + extra - before - after)[:, None]
    weights = g.weights(channels_of(x), each, *kernel, terms=channels_of(x) // groups * kernel.prod())
    bias = [g.offsets(groups * each)] if g.chance(0.5) else []
    lists = {"strides": strides, "dilations": dilations, "pads": np.append(before, after), "output_padding": extra}
    attributes = {name: values.tolist() for name, values in lists.items()}
    shape = [x.shape[0], groups * each, *sizes]
    return g.op("ConvTranspose", x, weights, *bias, shape=shape, group=groups, **attributes)


@block(6)
def pool(g, x):
    kind = g.rng.choice(["MaxPool", "AveragePool"])
    attributes, sizes = window(g, x, dilates=kind == "MaxPool" or g.opset >= 19, ceil_mode=g.chance(0.25))
    if kind == "AveragePool":
        attributes["count_include_pad"] = g.rng.randint(0, 1)
        if attributes.get("ceil_mode") and np.max(attributes.get("dilations", 1)) > 1:
            attributes["count_include_pad"] = 0  # with it, a window that overhangs is refused
    return g.op(kind, x, shape=[*x.shape[:2], *sizes], **attributes)


@block(1)
def global_pool(g, x):
    require(3 <= x.rank <= 5)
    kind = g.rng.choice(["GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"])
    return g.op(kind, x, shape=x.shape_with(slice(2, None), 1))


@block(5)
def pad(g, x):
    require(x.rank > 0)
    mode = g.rng.choice(["constant", "constant", "constant", "edge", "reflect"])
    pads = g.numbers.integers(-1 if mode == "constant" and g.chance(0.2) else 0, 3, (2, x.rank))
    pads[:, : 2 if x.rank > 2 and g.chance(0.8) else 1] = 0
    require(mode != "reflect" or np.all(pads.max(axis=0)[:, None] < x.shape))
    require(np.all(x.shape + np.minimum(pads, 0).sum(axis=0)[:, None] > 0))
    fill = [g.rng.choice([0.0, 0.0, 1.5, -2.0])] if mode == "constant" and g.chance(0.5) else []
    y = g.op("Pad", x, pads.ravel(), *fill, shape=x.shape + pads.sum(axis=0)[:, None], mode=mode)
    return g.rng.choice([conv, conv, pool])(g, y) if g.chance(0.6) else y


@block(2)
def resize(g, x):
    require(x.rank == 4 and g.opset >= 13)
    scales = np.array([1.0, 1.0, *g.rng.choices([0.5, 1.0, 2.0, 2.0], k=2)])
    shape = (x.shape * scales[:, None]).astype(int)
    require(np.any(scales != 1) and np.all(shape[2:] > 1))
    modes = {"mode": g.rng.choice(["nearest", "linear"]), "nearest_mode": g.rng.choice(["floor", "round_prefer_ceil"])}
    coordinates = g.rng.choice(["half_pixel", "asymmetric"])
    return g.op("Resize", x, "", scales, shape=shape, coordinate_transformation_mode=coordinates, **modes)


# Arithmetic


def clip(g, x, low, high):
    return g.op("Clip", x, "" if low is None else low, "" if high is None else high)


def either_way(g, kind, a, b):
    return g.op(kind, *g.rng.sample([a, b], 2))


@block(5)
def activation(g, x):
    kinds = ["Relu"] * 6 + ["Clip"] * 3 + ["Sigmoid", "Tanh", "HardSigmoid", "LeakyRelu", "Elu", "Softplus", "Abs"]
    kinds += ["Neg", "Erf", "Softsign", "Selu", "Identity", "Dropout"]
    kinds += [kind for kind, since in [("HardSwish", 14), ("Mish", 18), ("Gelu", 20)] if g.opset >= since]
    kind = g.rng.choice(kinds)
    if kind == "Clip":
        return clip(g, x, *g.rng.choice([(0.0, 6.0), (-1.0, 1.0), (0.25, 2.0), (-3.0, -0.5), (None, 1.0), (0.0, None)]))
    has_alpha = kind in ("HardSigmoid", "LeakyRelu", "Elu") and g.chance(0.5)
    return g.op(kind, x, **({"alpha": g.rng.choice([1 / 6, 0.3, 1.5])} if has_alpha else {}))


@block(5)
def spelt_out_activation(g, x):
    """As exporters write them, and near misses with another constant or another tensor."""

    def about(number):
        return number * (1.25 if g.chance(0.07) else 1.0)

    other = g.partner(x, lambda y: np.array_equal(x.shape, y.shape)) if g.chance(0.15) else x
    match g.rng.randrange(7):
        case 0:
            return either_way(g, "Mul", other, g.op("Sigmoid", x))
        case 1:
            return either_way(g, "Mul", other, g.op("HardSigmoid", x, alpha=about(1 / 6), beta=about(0.5)))
        case 2:
            gate = clip(g, either_way(g, "Add", x, about(3.0)), 0.0, about(6.0))
            if g.chance(0.5):
                return g.op("Div", either_way(g, "Mul", other, gate), about(6.0))
            return either_way(g, "Mul", other, either_way(g, "Mul", gate, about(1 / 6)))
        case 3:
            gate = either_way(g, "Add", g.op("Erf", g.op("Div", x, about(2**0.5))), about(1.0))
            a, b = g.rng.sample([other, gate], 2)
            return either_way(g, "Mul", either_way(g, "Mul", a, about(0.5)), b)
        case 4:
            limits = g.rng.sample([("Max", g.rng.choice([0.0, -1.0, 2.0])), ("Min", g.rng.choice([6.0, 1.0]))], 2)
            return either_way(g, limits[1][0], either_way(g, limits[0][0], x, limits[0][1]), limits[1][1])
        case 5:
            return g.op("Where", g.node("Greater", x, 0.0)[0], x, g.op("Mul", x, 0.1))
        case _:
            return g.op("Div", other, g.op("Sqrt", g.op("Add", g.op("Pow", x, 2.0), 1.0)))


@block(3)
def batch_norm(g, x):
    n = channels_of(x)
    return g.op("BatchNormalization", x, g.gains(n), g.offsets(n), g.offsets(n), g.gains(n, signed=False))


def broadcast_shape(g, x):
    """Of a constant: a scalar, one axis, or any of the fixed axes."""
    kept = g.rng.choice([[], [1], [1], [x.rank - 1], [axis for axis in range(x.rank) if g.chance(0.6)]])
    shape = [(axis in kept and x.fixed(axis)) or 1 for axis in range(x.rank)]
    while shape and shape[0] == 1 and g.chance(0.7):
        del shape[0]
    return shape


@block(7)
def with_constant(g, x):
    kind, shape = g.rng.choice(["Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "PRelu"]), broadcast_shape(g, x)
    if g.chance(0.1):
        return either_way(g, kind if kind in ("Add", "Sub") else "Mul", x, np.full(shape, g.rng.choice([0.0, 1.0])))
    if kind in ("Div", "PRelu"):
        return g.op(kind, x, g.gains(*shape))
    return either_way(g, kind, x, g.gains(*shape) if kind == "Mul" else g.offsets(*shape))


def can_broadcast(a, b):
    pairs = zip(a.shape[::-1].tolist(), b.shape[::-1].tolist(), strict=False)
    return all(p == q or max(p) == 1 or max(q) == 1 for p, q in pairs)


@block(7)
def with_tensor(g, x):
    other = g.partner(x, lambda y: can_broadcast(x, y))
    kind = g.rng.choice(["Add", "Add", "Add", "Sub", "Mul", "Max", "Min", "Sum"])
    if kind == "Sum":
        return g.op(kind, x, other, g.rng.choice([x, other]))
    return either_way(g, kind, x, g.op("Tanh", other) if kind == "Mul" and g.chance(0.7) else other)


@block(5)
def residual(g, x):
    y = same_size_conv(g, x)
    y = same_size_conv(g, activation(g, y)) if g.chance(0.5) else y
    y = batch_norm(g, y) if g.chance(0.4) else y
    y = either_way(g, g.rng.choice(["Add", "Add", "Add", "Sub"]), y, same_size_conv(g, x) if g.chance(0.3) else x)
    return activation(g, y) if g.chance(0.6) else y


@block(3)
def squeeze_excite(g, x):
    n, pooled = channels_of(x), global_pool(g, x)
    if g.chance(0.5):
        gate = same_size_conv(g, g.op("Relu", same_size_conv(g, pooled, g.rng.randint(1, 9), 1)), n, 1)
    else:
        flat = g.op("Flatten", pooled, shape=x.shape[:2])
        gate = g.op("Reshape", dense(g, flat, n), [-1, n] + [1] * (x.rank - 2), shape=pooled.shape)
    return either_way(g, "Mul", x, g.op(g.rng.choice(["Sigmoid", "HardSigmoid"]), gate))


@block(4)
def dense(g, x, columns=None):
    require(x.rank > 0 and x.fixed(-1))
    terms, columns = x.fixed(-1), columns or g.rng.choice(CHANNELS)
    shape = x.shape_with(-1, columns)
    if x.rank == 2 and g.chance(0.6):
        transposed = g.rng.randint(0, 1)
        weights = g.weights(*((columns, terms) if transposed else (terms, columns)), terms=terms)
        bias = g.rng.choice([[], [g.offsets(columns)], [g.offsets(1, columns)], [g.offsets(1)]])
        factors = {"alpha": g.rng.choice([1.0, 1.0, -0.5]), "beta": g.rng.choice([1.0, 1.0, 2.0])}
        return g.op("Gemm", x, weights, *bias, shape=shape, transB=transposed, **factors)
    y = g.op("MatMul", x, g.weights(terms, columns, terms=terms), shape=shape)
    return either_way(g, "Add", y, g.offsets(columns)) if g.chance(0.6) else y


@block(1)
def weights_on_the_left(g, x):
    require(x.rank >= 2 and x.fixed(-2))
    rows = g.rng.choice(CHANNELS)
    return g.op("MatMul", g.weights(rows, x.fixed(-2), terms=x.fixed(-2)), x, shape=x.shape_with(-2, rows))


@block(2)
def attention(g, x):
    require(x.rank >= 2)
    keys = g.op("Tanh", g.partner(x, lambda y: np.array_equal(x.shape, y.shape)))
    keys = permute(g, keys, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = g.op("Div", g.op("MatMul", x, keys, shape=x.shape_with(-1, x.shape[-2])), float(x.shape[-1, 0]))
    return g.op("MatMul", g.op("Softmax", scores, axis=-1), x, shape=x.shape)


@block(3)
def reduce(g, x):
    axes = [2, 3] if x.rank == 4 and g.chance(0.4) else sorted({g.axis(x), g.axis(x)})
    kind, keeps = g.rng.choice(["Mean", "Mean", "Mean", "Max", "Min", "Sum", "L2"]), g.rng.randint(0, 1)
    require(kind not in ("Sum", "L2") or x.shape[axes, 0].prod() <= 32)
    shape = x.shape_with(axes, 1) if keeps else np.delete(x.shape, axes, axis=0)
    return g.op_on_axes(f"Reduce{kind}", x, [g.spelt(x, axis) for axis in axes], shape, keepdims=keeps)


@block(2)
def normalize(g, x):
    """A large epsilon keeps a flat input from magnifying its rounding errors."""
    kind = g.rng.choice(["Softmax", "LogSoftmax", "InstanceNormalization", "LayerNormalization"])
    if kind == "InstanceNormalization":
        require(x.rank >= 3)
        return g.op(kind, x, g.gains(channels_of(x)), g.offsets(channels_of(x)), epsilon=0.1)
    if kind == "LayerNormalization":
        require(g.opset >= 17 and x.rank > 0 and x.fixed(-1))
        return g.op(kind, x, g.gains(x.fixed(-1)), g.offsets(x.fixed(-1)), epsilon=0.1)
    return g.op(kind, x, axis=g.spelt(x, g.axis(x)))


# Moving data


def permute(g, x, order):
    return g.op("Transpose", x, shape=x.shape[order], perm=order)


@block(4)
def transpose(g, x):
    require(x.rank >= 2)
    channels_last, channels_first = [0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]
    order = g.rng.choice([channels_last, channels_first, g.rng.sample(range(x.rank), x.rank)])
    y = permute(g, x, order)
    if g.chance(0.5):
        return y
    y = g.rng.choice([activation, with_constant, dense, normalize, slice_, concat])(g, y)
    return permute(g, y, np.argsort(order).tolist())


def reshape_to(g, x, shape):
    """Dynamic sizes are copied with 0, left to -1, or read from the shape of x."""
    shape, pieces, is_inferred = np.array([size(axis) for axis in shape]), [], False
    for axis, sizes in enumerate(shape):
        sources = [source for source in range(x.rank) if np.array_equal(x.shape[source], sizes)]
        if is_fixed(sizes):
            pieces.append([sizes[0]])
        elif axis in sources and g.chance(0.5):
            pieces.append([0])
        elif sources:
            pieces.append(g.node("Gather", g.node("Shape", x)[0], sources[:1])[0])
        else:
            require(not is_inferred)
            pieces.append([-1])
            is_inferred = True
    is_computed = any(isinstance(piece, str) for piece in pieces)
    return g.op("Reshape", x, g.node("Concat", *pieces, axis=0)[0] if is_computed else np.ravel(pieces), shape=shape)


@block(5)
def reshape(g, x):
    axis = g.axis(x)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    match g.rng.randrange(5):
        case 0:
            require(len(after) > 0)
            return reshape_to(g, x, [*before, x.shape[axis] * after[0], *after[1:]])
        case 1:
            require(x.fixed(axis))
            parts = divisor(g, x.fixed(axis))
            return reshape_to(g, x, [*before, parts, x.fixed(axis) // parts, *after])
        case 2:
            return g.op_on_axes("Unsqueeze", x, [axis], [*before, 1, *x.shape[axis:]])
        case 3:
            require(x.fixed(axis) == 1)
            return g.op_on_axes("Squeeze", x, [g.spelt(x, axis)], [*before, *after])
        case _:
            y = g.op("Flatten", x, shape=[before.prod(axis=0), x.shape[axis:].prod(axis=0)], axis=axis)
            return dense(g, y) if g.chance(0.6) else y


@block(2)
def channel_shuffle(g, x):
    groups = divisor(g, channels_of(x))
    y = reshape_to(g, x, [x.shape[0], groups, channels_of(x) // groups, *x.shape[2:]])
    return reshape_to(g, permute(g, y, [0, 2, 1, *range(3, y.rank)]), x.shape)


@block(1)
def pixel_shuffle(g, x):
    require(x.rank == 4)
    batch, channels, sizes = x.shape[0], channels_of(x), x.shape[2:]
    if channels % 4 == 0:
        mode = g.rng.choice(["DCR", "CRD"])
        return g.op("DepthToSpace", x, shape=[batch, channels // 4, *sizes * 2], blocksize=2, mode=mode)
    require(is_fixed(sizes) and not np.any(sizes % 2))
    return g.op("SpaceToDepth", x, shape=[batch, channels * 4, *sizes // 2], blocksize=2)


@block(6)
def concat(g, x):
    axis = g.axis(x)

    def fits(y):
        return y.rank == x.rank and np.array_equal(x.shape_with(axis, 0), y.shape_with(axis, 0))

    def join(pieces):
        shape = x.shape_with(axis, sum(piece.shape[axis] for piece in pieces))
        return g.op("Concat", *g.rng.sample(pieces, len(pieces)) if g.chance(0.2) else pieces, shape=shape, axis=axis)

    def piece(source):
        if axis == 1 and 3 <= x.rank <= 5 and g.chance(0.6):
            return same_size_conv(g, source, g.rng.choice(CHANNELS[:-2]))
        return activation(g, x) if g.chance(0.3) else g.partner(x, fits)

    pieces = [x] + [piece(x) for _ in range(g.rng.choice([0, 1, 1, 1, 2, 3]))]
    y = join(pieces)
    while g.chance(0.3):  # as in DenseNet
        pieces.append(piece(y))
        y = join(pieces)
    return y


@block(5)
def slice_(g, x):
    axes, ranges, shape = list({g.axis(x) for _ in range(g.rng.choice([1, 1, 2]))}), [], x.shape.copy()
    for axis in axes:
        step, least = g.rng.choice([1, 1, 1, 1, 2, 3, -1, -2]), int(x.shape[axis].min())
        low = g.rng.choice([0, g.rng.randrange(-least, least)])
        high = g.rng.choice([FAR, -1, g.rng.randint(1, int(x.shape[axis].max()))])
        ranges.append((low, high, step) if step > 0 else (high, low or -FAR, step))
        shape[axis] = [len(range(whole)[slice(*ranges[-1])]) for whole in x.shape[axis]]
    starts, ends, steps = zip(*ranges, strict=True)
    return g.op("Slice", x, starts, ends, [g.spelt(x, axis) for axis in axes], steps, shape=shape)


@block(3)
def split(g, x):
    axis = g.axis(x)
    require((x.fixed(axis) or 0) > 1)
    first = g.rng.choice([x.fixed(axis) // 2, g.rng.randrange(1, x.fixed(axis))])
    lengths = [first, x.fixed(axis) - first]
    operands, attributes = ([lengths], {}) if g.opset >= 13 else ([], {"split": lengths})
    names = g.node("Split", x, *operands, outputs=2, axis=axis, **attributes)
    a, b = (g.tensor(name, x.shape_with(axis, length)) for name, length in zip(names, lengths, strict=True))
    if g.chance(0.5):  # as in ShuffleNet
        b = g.rng.choice([same_size_conv, activation])(g, b)
        return g.op("Concat", *g.rng.sample([a, b], 2), shape=x.shape, axis=axis)
    return either_way(g, "Mul", a, g.op("Sigmoid", b)) if lengths[0] == lengths[1] else b


@block(2)
def repeat(g, x):
    axis, times = g.axis(x), g.rng.randint(2, 3)
    counts = [times if each == axis else 1 for each in range(x.rank)]
    if g.chance(0.4):
        indices = g.numbers.integers(-x.shape[axis].min(), x.shape[axis].min(), times)
        return g.op("Gather", x, indices, shape=x.shape_with(axis, times), axis=axis)
    kind = "Expand" if x.fixed(axis) == 1 else "Tile"
    return g.op(kind, x, counts, shape=x.shape_with(axis, x.shape[axis] * times))


# Sizes that the data decides. It is an input that decides them, so that no rounding does.


def chosen_along(g, x, axis):
    """The name of a boolean vector as long as that axis. At times none holds, or all."""
    source = g.inputs[0]
    length = g.node("Squeeze", g.node("Gather", g.node("Shape", x)[0], [axis])[0])[0]
    places = g.node("Mod", g.node("Range", 0, length, 1)[0], g.node("Size", source)[0])[0]
    values = g.node("Gather", g.node("Reshape", source, [-1])[0], places)[0]
    return g.node("Greater", values, g.rng.choice([0.0, 0.0, 0.5, -1.0, 99.0, -99.0]))[0]


@block(3)
def route(g, x):
    """Only the chosen layers go through a small network, as in a mixture of experts or a detector's second stage."""
    require(x.rank >= 2)
    chosen = chosen_along(g, x, 0)
    places = g.node("Transpose", g.node("NonZero", chosen)[0])[0]
    y = g.node("GatherND", x, places)[0] if g.chance(0.5) else g.node("Compress", x, chosen, axis=0)[0]
    if 3 <= x.rank <= 4 and x.fixed(1) and g.chance(0.6):
        kernel = [3] * (x.rank - 2)
        weights = g.weights(x.fixed(1), x.fixed(1), *kernel, terms=x.fixed(1) * np.prod(kernel))
        y = g.node("Conv", y, weights, pads=[1] * 2 * len(kernel))[0]
    elif columns := x.fixed(x.rank - 1):
        y = g.node("MatMul", y, g.weights(columns, columns, terms=columns))[0]
    return g.op("ScatterND", x, places, g.node(g.rng.choice(["Relu", "Tanh"]), y)[0], shape=x.shape)


@block(2)
def cut_where_the_data_says(g, x):
    axis = g.axis(x)
    flags = g.node("Cast", chosen_along(g, x, axis), to=TensorProto.INT64)[0]
    count = g.node("ReduceSum", flags)[0]
    head, tail = g.node("Slice", x, [0], count, [axis])[0], g.node("Slice", x, count, [FAR], [axis])[0]
    joined = g.node("Concat", g.node("Tanh", head)[0], tail, axis=axis)[0]
    return either_way(g, "Add", x, g.op("Reshape", joined, g.node("Shape", x)[0], shape=x.shape))


# Branches and loops


def add_any_block(g, x):
    (chosen,) = g.rng.choices(list(BLOCKS), list(BLOCKS.values()))
    g.attempt(chosen, x)


def any_blocks_from(g, x):
    """The port of a result in the shape of x. The blocks may read any tensor so far, and may nest."""
    require(len(g.nodes) + len(g.inner_nodes) < 80)
    first = len(g.tensors)
    g.tensors.append(x)
    for _ in range(g.rng.randint(0, 3)):
        add_any_block(g, g.tensors[-1] if g.chance(0.8) else g.rng.choice(g.tensors))
    last, made = g.tensors[-1], g.tensors[first:]
    y = g.rng.choice([y for y in made if is_fixed(y.shape) and np.array_equal(y.shape, x.shape)] or [x])
    if y is not last:
        y = g.op("Add", y, g.op("ReduceMean", last, shape=[], keepdims=0))
    return g.op(g.rng.choice(["Tanh", "Identity"]), y).name, TensorProto.FLOAT, None


def coin(g):
    """A condition that differs between runs, and that no rounding changes, because it is of an input."""
    (flat,) = g.node("Reshape", g.inputs[0], [-1])
    (element,) = g.node("Gather", flat, g.rng.choice([0, -1]))
    return g.node("Less", element, g.rng.uniform(-1, 1))[0]


@block(3)
def branch(g, x):
    branches = {side: g.subgraph([], lambda: [any_blocks_from(g, x)]) for side in ("then_branch", "else_branch")}
    return g.op("If", coin(g), shape=x.shape, **branches)


@block(3)
def loop(g, x):
    """It carries two tensors, which may change places, for a fixed or a varying number of iterations."""
    number, go, a, b = (f"{name}{next(g.serial)}" for name in ("number", "go", "a", "b"))
    trips, is_counted = g.rng.randint(1, 3), g.chance(0.5)
    condition = g.node("Less", 0, 1)[0] if is_counted else coin(g)

    def build():
        g.tensor(b, x.shape)
        nexts = [any_blocks_from(g, g.tensor(a, x.shape))]
        nexts.append((g.node("Identity", g.rng.choice([a, b]))[0], TensorProto.FLOAT, None))
        entry = g.node("Sub", nexts[0][0], b)[0], TensorProto.FLOAT, None
        return [(g.node("Identity", go)[0], TensorProto.BOOL, []), *g.rng.sample(nexts, 2), entry]

    ports = [(number, TensorProto.INT64, []), (go, TensorProto.BOOL, [])]
    body = g.subgraph(ports + [(name, TensorProto.FLOAT, None) for name in (a, b)], build)
    *carried, stack = g.node("Loop", trips, condition, x, g.op("Neg", x), outputs=3, body=body)
    if is_counted:
        g.tensor(stack, [trips, *x.shape])
    return [g.tensor(name, x.shape) for name in carried][-1]


def random_graph(seed):
    g = RandomGraph(seed)
    batch = g.symbol("batch", 1, 3) if g.chance(0.3) else g.rng.choice([1, 1, 2])
    names = g.rng.choice([["height", "width"]] * 12 + [["length"], ["length"], ["depth", "height", "width"], []])
    is_dynamic = g.chance(0.35)
    lowers = {name: g.rng.randint(1, 14 if len(names) < 3 else 5) for name in names}
    sizes = [g.symbol(name, n, n + g.rng.randint(1, 9)) if is_dynamic else n for name, n in lowers.items()]
    for _ in range(g.rng.choice([1, 1, 1, 2])):
        g.input([batch, g.rng.choice(CHANNELS[:-1]), *sizes])
    nodes = g.rng.randint(2, 40)
    while len(g.nodes) < nodes:
        add_any_block(g, g.tensors[-1] if g.chance(0.7) else g.rng.choice(g.tensors))
    return g
