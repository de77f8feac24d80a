"""Small seeded classifiers, one for each common kind of block. Their sizes are odd, to reach the edges of tiles."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

PICTURE = (3, 29, 23)
CLASSES = 11


class Builder:
    """A terse ONNX graph. Operands that are not names become initializers."""

    def __init__(self):
        self.rng = np.random.default_rng(1)
        self.nodes, self.weights = [], []
        self.channels = {"picture": PICTURE[0]}

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value, np.float32), f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, kind, *operands, channels=None, name=None, **attributes):
        name = name or f"{kind.lower()}{len(self.nodes)}"
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def filters(self, *shape):
        """Weights that keep the variance."""
        return self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, channels, kernel=1, stride=1, groups=1, bias=False):
        weights = self.filters(channels, self.channels[x] // groups, kernel, kernel)
        biases = [self.rng.normal(0, 0.2, channels)] if bias else []
        window = {"strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.op("Conv", x, weights, *biases, channels=channels, group=groups, **window)

    def norm(self, x):
        gain, variance = self.rng.uniform(0.7, 1.5, (2, self.channels[x]))
        shift, mean = self.rng.normal(0, 0.2, (2, self.channels[x]))
        return self.op("BatchNormalization", x, gain, shift, mean, variance)

    def conv_norm(self, x, channels, activation=None, **shape):
        y = self.norm(self.conv(x, channels, **shape))
        return self.op(activation, y) if activation else y

    def classifier(self, x, batch):
        features = self.op("Flatten", self.op("GlobalAveragePool", x))
        weights, bias = self.filters(CLASSES, self.channels[x]), self.rng.normal(0, 0.1, CLASSES)
        self.op("Gemm", features, weights, bias, name="logits", transB=1)
        picture = helper.make_tensor_value_info("picture", onnx.TensorProto.FLOAT, [batch, *PICTURE])
        logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [batch, CLASSES])
        graph = helper.make_graph(self.nodes, "classifier", [picture], [logits], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def residual(b):
    """ResNet."""
    x = b.conv_norm("picture", 20, "Relu", kernel=7, stride=2)
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for channels, stride in [(20, 1), (67, 2), (67, 1)]:
        y = b.conv_norm(b.conv_norm(x, channels, "Relu", kernel=3, stride=stride), channels, kernel=3)
        x = b.op("Relu", b.op("Add", y, x if stride == 1 else b.conv_norm(x, channels, stride=stride)))
    return x


def inverted_residual(b):
    """MobileNetV3 and EfficientNet."""
    x = b.conv_norm("picture", 13, "HardSwish", kernel=3, stride=2)
    for hidden, channels, kernel, stride in [(39, 13, 3, 1), (72, 24, 5, 2), (100, 24, 3, 1)]:
        y = b.op("Clip", b.conv_norm(x, hidden), 0, 6)
        y = b.conv_norm(y, hidden, "HardSwish", kernel=kernel, stride=stride, groups=hidden)
        squeezed = b.op("Relu", b.conv(b.op("GlobalAveragePool", y), hidden // 4, bias=True))
        gate = b.op("HardSigmoid" if kernel == 3 else "Sigmoid", b.conv(squeezed, hidden, bias=True))
        y = b.conv_norm(b.op("Mul", y, gate), channels)
        x = b.op("Add", x, y) if stride == 1 else y
    return x


def grouped(b):
    """ResNeXt, with a depthwise convolution that doubles the channels."""
    x = b.conv_norm("picture", 18, "Relu", kernel=3, stride=2)
    x = b.conv_norm(x, 36, "Relu", kernel=3, stride=2, groups=18)
    y = b.conv_norm(b.conv_norm(x, 60, "Relu", groups=2), 60, "Relu", kernel=3, groups=12)
    return b.op("Relu", b.op("Add", b.conv_norm(y, 36, groups=3), x))


def dense(b):
    """DenseNet."""
    x = b.conv("picture", 14, kernel=3, stride=2)
    for growth in (9, 16, 5):
        y = b.conv(b.op("Relu", b.norm(x)), growth, kernel=3)
        x = b.op("Concat", x, y, channels=b.channels[x] + growth, axis=1)
    return b.op("AveragePool", b.conv(b.op("Relu", b.norm(x)), 22), kernel_shape=[2, 2], strides=[2, 2])


BODIES = {body.__name__: body for body in (residual, inverted_residual, grouped, dense)}


def build(name, batch=1):
    builder = Builder()
    return builder.classifier(BODIES[name](builder), batch)


def pictures(count):
    """Noise on a colour of each picture's own, so that the logits still differ after the global pooling."""
    rng = np.random.default_rng(2)
    noise, colours = rng.standard_normal((count, 1, *PICTURE)), rng.standard_normal((count, 1, PICTURE[0], 1, 1))
    return (noise + colours).astype(np.float32)
