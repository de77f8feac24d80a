"""Calls nopal and nopal-run as a user does."""

import json
import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("NOPAL_BIN", ROOT / "build/bin")).resolve()
NATIVE = (BIN / "nopal-run",)


def call(*words, status=0, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, errors="replace", timeout=300, check=False, **options
    )
    assert done.returncode == status, f"{' '.join(done.args)}\n{done.stdout}{done.stderr}"
    return done


def nopal(*words, **options):
    return call(BIN / "nopal", *words, **options)


def convert(model, bundle, *flags, **options):
    return nopal("convert", "--input", model, "--output", bundle, *flags, **options)


def inspect(file):
    return json.loads(nopal("inspect", file, "--json").stdout)


def nopal_run(bundle, *flags, runner=NATIVE, **options):
    return call(*runner, "--model", bundle, *flags, **options)


def emulated(architecture, cpu):
    """The words that start nopal-run on another CPU."""
    program = (
        BIN / "nopal-run" if architecture == platform.machine() else BIN.parent / f"cross/{architecture}/nopal-run"
    )
    if architecture == "x86_64" and not program.exists():
        pytest.skip("there is no cross build for x86-64")
    return (f"qemu-{architecture}", "-cpu", cpu, program)


def write_input_list(folder, samples):
    """Writes raw float32 files for a model with one input."""
    folder.mkdir(exist_ok=True)
    files = [folder / f"{index}.raw" for index in range(len(samples))]
    for file, sample in zip(files, samples, strict=True):
        sample.tofile(file)
    (folder / "list.txt").write_text("".join(f"{file}\n" for file in files))
    return folder / "list.txt"


def infer(bundle, samples, work, *flags, **options):
    """The plan that ran, and the samples' logits, flat and end to end."""
    inputs, results = write_input_list(work / "inputs", samples), work / "results"
    done = nopal_run(bundle, "--input_list", inputs, "--output_dir", results, "--json", *flags, **options)
    files = [results / f"Result_{index}/logits.raw" for index in range(len(samples))]
    logits = np.concatenate([np.fromfile(file, np.float32) for file in files])
    for file in files:
        file.unlink()  # so that a later run which writes nothing can't pass
    return json.loads(done.stdout)["plan"], logits
