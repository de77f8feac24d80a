"""ONNX Runtime's side of the benchmark. bench.py runs each step in a process of its own, and reads the JSON it prints.

Importing ONNX Runtime counts towards neither its time nor its memory.
"""

import json
import logging
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

Sample = dict[str, NDArray[np.generic]]
Figures = dict[str, float]


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def watch_memory() -> Callable[[], int]:
    """Gives a function that tells how far the resident memory has peaked above its present size."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    return lambda: resident_bytes("VmHWM") - before


def read_sample(file: Path, name: str, shape: list[int]) -> Sample:
    if file.suffix.lower() == ".npz":
        return dict(np.load(file))
    if file.suffix.lower() == ".npy":
        return {name: np.load(file).reshape(shape)}
    # Not the model's own preprocessing, which would change the ranges found but not the time or memory taken.
    channels_last = shape[1] not in (1, 3)
    height, width, channels = shape[1:] if channels_last else (*shape[2:], shape[1])
    picture = Image.open(file).convert("L" if channels == 1 else "RGB").resize((width, height))
    values = np.asarray(picture, np.float32).reshape(1, height, width, channels) / 64 - 2
    return {name: np.broadcast_to(values if channels_last else values.transpose(0, 3, 1, 2), shape)}


def prepare(pictures: str, first_input: str, samples: str) -> Figures:
    """Decodes the calibration data ahead of the timing, and lists the first sample for nopal-run."""
    name, shape = json.loads(first_input)
    folder = Path(samples)
    for index, file in enumerate(sorted(Path(pictures).iterdir())):
        np.savez(folder / f"{index}.npz", allow_pickle=False, **read_sample(file, name, shape))
    words = []
    for index, (name, value) in enumerate(np.load(folder / "0.npz").items()):
        np.save(folder / f"input{index}.npy", value)
        words.append(f"{name}:={folder}/input{index}.npy")
    (folder / "list.txt").write_text(" ".join(words) + "\n")
    return {}


def embed_weights(model: str, output: str) -> Figures:
    """The quantizer loses track of external weights, so they are moved into the file, ahead of the timing."""
    onnx.save(onnx.load(model), output)
    return {}


class Reader:
    """Streams the samples, so that they don't count as ONNX Runtime's memory."""

    def __init__(self, folder: Path) -> None:
        self.files = folder.glob("*.npz")

    def get_next(self) -> Sample | None:
        file = next(self.files, None)
        return dict(np.load(file)) if file else None


def quantize(model: str, samples: str, output: str) -> Figures:
    """The static quantizer with min-max ranges and per-channel weights, after the preprocessing that it asks for."""
    peak, start = watch_memory(), time.perf_counter()
    prepared = Path(output).with_name("prepared.onnx")
    quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        output,
        Reader(Path(samples)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        calibrate_method=quantization.CalibrationMethod.MinMax,
    )
    return {"seconds": time.perf_counter() - start, "peak_rss_bytes": peak()}


def bench(model: str, samples: str, threads: str, seconds: str) -> Figures:
    """The fields of `nopal-run --bench --json`."""
    sample = dict(np.load(Path(samples) / "0.npz"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = int(threads), 3

    peak, start = watch_memory(), time.perf_counter()
    session = onnxruntime.InferenceSession(model, options)
    marks = [time.perf_counter()]
    while len(marks) < 8 or marks[-1] - marks[1] < float(seconds):
        session.run(None, sample)
        marks.append(time.perf_counter())
    peak_bytes = peak()
    first, _, *warm = (1000 * np.diff(marks)).tolist()
    return {
        "load_ms": 1000 * (marks[0] - start),
        "first_ms": first,
        "median_ms": statistics.median(warm),
        "peak_rss_bytes": peak_bytes,
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    steps: dict[str, Callable[..., Figures]] = {
        step.__name__: step for step in (prepare, embed_weights, quantize, bench)
    }
    print(json.dumps(steps[sys.argv[1]](*sys.argv[2:])))
