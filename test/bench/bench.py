"""Measures Nopal beside ONNX Runtime, on the demo's model and on any that you name.

The two take turns, and each keeps its best round. "start" is what a cold start adds: loading and the first run, less
one warm run, with the files in the page cache. A ratio above 1 is in Nopal's favour.

Nopal's figures are for its whole process, and its converter decodes the pictures itself. ONNX Runtime's leave out
Python and its imports, and its quantizer is given the pictures already decoded.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BIN = Path(os.environ.get("NOPAL_BIN", HERE.parents[1] / "build/bin"))
DEMO = HERE.parents[1] / "examples/fashion_mnist"
SAMPLE_SUFFIXES = {".jpg", ".jpeg", ".png", ".npy", ".npz"}

Figures = dict[str, Any]


@dataclass
class Subject:
    model: Path
    data: Path
    preprocess: str
    flags: list[str]


def call(*words: object) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        sys.exit(f"error: exit status {done.returncode} from {' '.join(done.args)}\n{done.stderr}")
    return done.stdout


def figures_from(*words: object) -> Figures:
    figures: Figures = json.loads(call(*words))
    return figures


def peer(*words: object) -> Figures:
    return figures_from(sys.executable, HERE / "peer.py", *words)


def link_samples(data: Path, folder: Path, copies: int) -> int:
    """Fills a flat folder with links to the samples, so that both sides read the same ones. Gives their number."""
    files = sorted(f for f in data.rglob("*") if f.suffix.lower() in SAMPLE_SUFFIXES and not f.name.startswith("."))
    if not files:
        sys.exit(f"error: {data} is not a folder of JPEG, PNG, .npy or .npz files")
    folder.mkdir()
    for index, file in enumerate(files * copies):
        (folder / f"{index:07}{file.suffix}").symlink_to(file.resolve())
    return len(files) * copies


def convert(subject: Subject, bundle: Path, *flags: object) -> Figures:
    # Through GNU time, because a child of this process would inherit its peak memory.
    usage = bundle.with_suffix(".usage")
    command = [BIN / "nopal", "convert", "--input", subject.model, "--output", bundle, *subject.flags, *flags]
    call("time", "--format", "%e %M", "--output", usage, *command)
    seconds, kibibytes = usage.read_text().split()
    return {"seconds": max(float(seconds), 0.01), "peak_rss_bytes": 1024 * int(kibibytes)}


def print_row(label: str, unit: str, ours: float, theirs: float | None = None) -> None:
    comparison = "" if theirs is None else f"{theirs:14.3f}{theirs / ours:8.2f}"
    print(f"  {label:36}{unit:3}{ours:10.3f}{comparison}", flush=True)


def print_conversion(count: int, *sides: Figures) -> None:
    print_row(f"convert, {count} samples: time", "s", *(side["seconds"] for side in sides))
    print_row(f"convert, {count} samples: memory", "MB", *(side["peak_rss_bytes"] / 1e6 for side in sides))


def compare_converters(subject: Subject, work: Path, tenfold: bool) -> None:
    """Also leaves the two int8 models and the decoded samples in `work`."""
    int8 = ["--quant", "int8", "--preprocess", subject.preprocess, "--calib"]
    count = link_samples(subject.data, work / "once", copies=1)
    ours = convert(subject, work / "int8.nopal", *int8, work / "once")

    first_input = figures_from(BIN / "nopal", "inspect", work / "int8.nopal", "--json")["inputs"][0]
    peer("prepare", work / "once", json.dumps([first_input["name"], first_input["shape"]]), work)
    peer("embed_weights", subject.model, work / "whole.onnx")
    print_conversion(count, ours, peer("quantize", work / "whole.onnx", work, work / "int8.onnx"))
    if tenfold:
        count = link_samples(subject.data, work / "tenfold", copies=10)
        print_conversion(count, convert(subject, work / "tenfold.nopal", *int8, work / "tenfold"))


def compare_runtimes(bundle: Path, model: Path, threads: int, arguments: argparse.Namespace) -> None:
    work = bundle.parent
    flags = ["--input_list", work / "list.txt", "--threads", threads, "--duration", arguments.seconds]
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        ours.append(figures_from(BIN / "nopal-run", "--model", bundle, "--bench", "--json", *flags))
        theirs.append(peer("bench", model, work, threads, arguments.seconds))

    label, sides = f"{bundle.stem}, {threads} thread{'s' * (threads > 1)}", (ours, theirs)
    starts = (min(r["load_ms"] + r["first_ms"] - r["median_ms"] for r in side) for side in sides)
    print_row(f"{label}: run", "ms", *(min(r["median_ms"] for r in side) for side in sides))
    print_row(f"{label}: start", "ms", *starts)
    print_row(f"{label}: memory", "MB", *(min(r["peak_rss_bytes"] for r in side) / 1e6 for side in sides))


def measure(subject: Subject, work: Path, arguments: argparse.Namespace) -> None:
    convert(subject, work / "float.nopal", "--quant", "none")
    plan = figures_from(BIN / "nopal-run", "--model", work / "float.nopal", "--validate", "--json")["plan"]
    print(f"\n{subject.model}, on {plan}\n{'Nopal':>51}{'ONNX Runtime':>14}{'ratio':>8}", flush=True)
    compare_converters(subject, work, arguments.tenfold)
    for threads in arguments.threads or [1, 2]:
        compare_runtimes(work / "int8.nopal", work / "int8.onnx", threads, arguments)
        compare_runtimes(work / "float.nopal", subject.model, threads, arguments)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--calib", type=Path, metavar="FOLDER", help="pictures, .npy or .npz files for those models")
    parser.add_argument("--preprocess", default="imagenet", help="as for nopal convert; the default is imagenet")
    parser.add_argument("--input-shape", action="append", default=[], help="as for nopal convert")
    parser.add_argument("--tenfold", action="store_true", help="also convert on ten copies of each sample")
    parser.add_argument("--threads", type=int, action="append", help="may be repeated; the default is 1 and 2")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each takes; the default is 3")
    parser.add_argument("--seconds", type=float, default=0.7, help="the length of a turn; the default is 0.7")
    arguments = parser.parse_intermixed_args()
    if bool(arguments.models) != bool(arguments.calib):
        parser.error("name your models and give --calib FOLDER, or do neither")
    if min([arguments.rounds, arguments.seconds, *(arguments.threads or [])]) <= 0:
        parser.error("--threads, --rounds and --seconds must be above zero")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    flags = [f"--input-shape={shape}" for shape in arguments.input_shape]
    with tempfile.TemporaryDirectory() as data:
        call(sys.executable, DEMO / "dataset.py", data, "--test-pictures", 0)
        demo = Subject(DEMO / "model.onnx", Path(data) / "calibration", str(DEMO / "preprocess.json"), [])
        others = [Subject(model, arguments.calib, arguments.preprocess, flags) for model in arguments.models]
        for subject in [demo, *others]:
            with tempfile.TemporaryDirectory() as work:
                measure(subject, Path(work), arguments)


if __name__ == "__main__":
    main()
