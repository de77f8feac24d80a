"""Writes model.onnx, two convolutions around com.example::PeakPool, and samples.npy into the given folder."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
peaks (float[1, 4, length] sound) => (float[1, 2, windows] scores, int32[1, 16, windows] places) {
  bands = Conv <pads = [1, 1]> (sound, filters)
  peaks, places = com.example.PeakPool <width = 4> (bands)
  scores = Conv(peaks, mix)
}"""


def main() -> None:
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL)
    for name, shape in {"filters": (16, 4, 3), "mix": (2, 16, 1)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "samples.npy", rng.standard_normal((32, 4, 64), np.float32))


if __name__ == "__main__":
    main()
