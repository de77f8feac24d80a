"""Trains the demo's network on Fashion-MNIST, and writes model.onnx beside this file. Needs torch and onnx."""

import json
from pathlib import Path

import dataset
import onnx
import torch
from torch import Tensor, nn

EPOCHS = 8
BATCH = 128
MEAN, STD = 0.286, 0.353  # of the training pictures; preprocess.json repeats them


def conv_bn(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, channels // 4, 1),
            nn.ReLU(),
            nn.Conv2d(channels // 4, channels, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        gate: Tensor = self.gate(x)
        return x * gate


class InvertedResidual(nn.Module):
    """MobileNetV3's block."""

    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.has_shortcut = stride == 1 and inputs == outputs
        self.body = nn.Sequential(
            conv_bn(inputs, hidden),
            nn.Hardswish(),
            conv_bn(hidden, hidden, kernel=3, stride=stride, groups=hidden),
            nn.Hardswish(),
            SqueezeExcite(hidden),
            conv_bn(hidden, outputs),
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        return x + y if self.has_shortcut else y


def network() -> nn.Module:
    return nn.Sequential(
        conv_bn(1, 16, kernel=3, stride=2),
        nn.Hardswish(),
        InvertedResidual(16, 32, 16, stride=1),
        InvertedResidual(16, 64, 32, stride=2),
        InvertedResidual(32, 96, 32, stride=1),
        InvertedResidual(32, 128, 64, stride=2),
        InvertedResidual(64, 192, 64, stride=1),
        conv_bn(64, 256),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(256, len(dataset.CLASSES)),
    )


def load(split: str) -> tuple[Tensor, Tensor]:
    pixels = torch.frombuffer(bytearray(dataset.read_pixels(split)), dtype=torch.uint8)
    labels = torch.frombuffer(bytearray(dataset.read_labels(split)), dtype=torch.uint8)
    return (pixels.reshape(-1, 1, dataset.SIDE, dataset.SIDE) / 255 - MEAN) / STD, labels.long()


def train(model: nn.Module) -> None:
    pictures, labels = load("train")
    batches = len(labels) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=EPOCHS * batches)
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for batch in torch.randperm(len(labels)).split(BATCH)[:batches]:
            loss = nn.functional.cross_entropy(model(pictures[batch]), labels[batch], label_smoothing=0.1)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch}: {test_accuracy(model):.2%} of the test pictures", flush=True)


def test_accuracy(model: nn.Module) -> float:
    pictures, labels = load("t10k")
    model.eval()
    with torch.no_grad():
        answers = torch.cat([model(batch).argmax(1) for batch in pictures.split(BATCH)])
    return float((answers == labels).double().mean())


def export(model: nn.Module, path: Path) -> None:
    # Without constant folding the TorchScript exporter keeps BatchNormalization, for Nopal to fold.
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 1, dataset.SIDE, dataset.SIDE),),
        path,
        input_names=["picture"],
        output_names=["logits"],
        opset_version=17,
        dynamo=False,
        do_constant_folding=False,
    )
    proto = onnx.load(path)
    onnx.helper.set_model_props(proto, {"classes": json.dumps(dataset.CLASSES), "dataset": "Fashion-MNIST"})
    onnx.save(proto, path)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the order of the sums, and so the result, would depend on the number of cores
    model = network()
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)  # much faster on a CPU
    train(model)
    export(model, Path(__file__).with_name("model.onnx"))


if __name__ == "__main__":
    main()
