"""Reads Debian's dataset-fashion-mnist. As a script, writes it out as the pictures and labels that Nopal takes."""

import argparse
import gzip
import struct
import zlib
from pathlib import Path

SOURCE = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
CLASSES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
CALIBRATION_PICTURES = 512


def read_idx(name: str) -> bytes:
    """The elements of an IDX file of bytes. Its fourth byte is the rank, and each dimension takes four more."""
    content = gzip.decompress((SOURCE / name).read_bytes())
    return content[4 + 4 * content[3] :]


def read_pixels(split: str) -> bytes:
    return read_idx(f"{split}-images-idx3-ubyte.gz")


def read_labels(split: str) -> bytes:
    return read_idx(f"{split}-labels-idx1-ubyte.gz")


def grey_png(pixels: bytes) -> bytes:
    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0)
    rows = b"".join(b"\0" + pixels[start : start + SIDE] for start in range(0, len(pixels), SIDE))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def write_pictures(split: str, count: int, folder: Path) -> list[str]:
    """Writes the split's first pictures, and gives their file names."""
    folder.mkdir(parents=True, exist_ok=True)
    pixels, size = read_pixels(split), SIDE * SIDE
    names = [f"{index:05}.png" for index in range(count)]
    for index, name in enumerate(names):
        (folder / name).write_bytes(grey_png(pixels[index * size : (index + 1) * size]))
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets calibration/, test/ and labels.txt")
    parser.add_argument("--test-pictures", type=int, default=10_000, help="how many; the default is all")
    arguments = parser.parse_args()
    folder = arguments.folder

    write_pictures("train", CALIBRATION_PICTURES, folder / "calibration")
    labels = read_labels("t10k")[: arguments.test_pictures]
    names = write_pictures("t10k", len(labels), folder / "test")
    (folder / "labels.txt").write_text("".join(f"{name} {label}\n" for name, label in zip(names, labels, strict=True)))


if __name__ == "__main__":
    main()
