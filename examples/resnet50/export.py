"""Fetches timm/resnet50.a1_in1k from Hugging Face and exports it to ONNX."""

import argparse
from pathlib import Path

import timm
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the .onnx file to write; its weights go beside it")
    path = parser.parse_args().model

    path.parent.mkdir(parents=True, exist_ok=True)
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    picture = torch.zeros(1, 3, 224, 224)
    torch.onnx.export(model, (picture,), path, input_names=["picture"], output_names=["logits"], verbose=False)


if __name__ == "__main__":
    main()
