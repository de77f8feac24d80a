"""The readers of pictures and arrays against Pillow and NumPy, through tool/dump_samples.cpp."""

import io
import struct
import zipfile
import zlib

import jsonschema
import numpy as np
import pytest
from PIL import Image, ImageOps
from reader import SCHEMA, Reader

LEVELS = {"resize": "none", "scale": 1}
FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "nearest": Image.Resampling.NEAREST,
}
SIZES = [(50, 37), (37, 50), (32, 32), (9, 7), (301, 40), (1, 1), (64, 48), (131, 257)]


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def noise(width, height, channels=3):
    return np.random.default_rng(width * height).integers(0, 256, (height, width, channels), np.uint8)


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def save_pictures(reader):
    pictures = [Image.fromarray(noise(*size)) for size in SIZES]
    for i, picture in enumerate(pictures):
        picture.save(reader.data / f"{i}.png")
    return pictures


def png_file(width, height, depth, color_type, rows, interlaced=False):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]]
    + [("PNG", "P", {"transparency": 3}), ("PNG", "P", {"bits": 4}), ("PNG", "L", {"transparency": 3})]
    + [("JPEG", mode, {"progressive": scans}) for mode in ["L", "RGB", "CMYK"] for scans in [False, True]]
    + [("JPEG", "RGB", {"subsampling": 0}), ("JPEG", "RGB", {"keep_rgb": True})],
)
def test_decodes_as_pillow_does(reader, kind, mode, options):
    inks = noise(21, 13, 4).tobytes()
    picture = Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", (21, 13), inks)
    picture = picture.convert("RGB").quantize(16) if mode == "P" else picture.convert(mode)
    file = reader.data / "named wrongly.JPG"
    file.write_bytes(encoded(picture, kind, **options))
    [got] = reader.read([13, 21, 3], LEVELS)
    np.testing.assert_allclose(got, np.asarray(Image.open(file).convert("RGB")), atol=1 if kind == "JPEG" else 0)


@pytest.mark.parametrize(("color_type", "channels"), [(0, 1), (2, 3), (6, 4)])
def test_sixteen_bits_keep_the_high_byte(reader, color_type, channels):
    levels = np.random.default_rng(0).integers(0, 65536, (5, 7, channels)).astype(">u2")
    (reader.data / "a.png").write_bytes(png_file(7, 5, 16, color_type, levels))
    np.testing.assert_array_equal(reader.read([5, 7, 3], LEVELS)[0], np.broadcast_to(levels[..., :3] >> 8, (5, 7, 3)))


def test_interlaced_png(reader):
    levels = noise(21, 13)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [row for y, x, down, across in passes for row in levels[y::down, x::across]]
    (reader.data / "a.png").write_bytes(png_file(21, 13, 8, 2, rows, interlaced=True))
    np.testing.assert_array_equal(reader.read([13, 21, 3], LEVELS)[0], levels)


@pytest.mark.parametrize(("kind", "byte_order"), [("JPEG", ">"), ("JPEG", "<"), ("PNG", ">")])
def test_exif_orientation(reader, kind, byte_order):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian, exif[0x10F], exif[0x112] = byte_order, "maker", orientation
        size = (13, 21) if 5 <= orientation <= 8 else (21, 13)
        (reader.data / str(orientation)).write_bytes(encoded(Image.fromarray(noise(*size)), kind, exif=exif))
    expected = [np.asarray(ImageOps.exif_transpose(Image.open(file))) for file in sorted(reader.data.iterdir())]
    np.testing.assert_allclose(reader.read([13, 21, 3], LEVELS), expected, atol=1)


def test_imagenet(reader):
    pictures = save_pictures(reader)
    for picture, got in zip(pictures, reader.read([1, 3, 28, 28]), strict=True):
        width, height = (round(side * 32 / min(picture.size)) for side in picture.size)
        left, top = (width - 28) // 2, (height - 28) // 2
        crop = picture.resize((width, height), FILTERS["bilinear"]).crop((left, top, left + 28, top + 28))
        expected = (np.asarray(crop) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        np.testing.assert_allclose(got[0].transpose(1, 2, 0), expected, atol=1e-6)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize(("color", "mode"), [("rgb", "RGB"), ("gray", "L")])
def test_stretch(reader, interpolation, color, mode):
    settings = {"interpolation": interpolation, "color": color, "scale": 1}
    jsonschema.validate(settings, SCHEMA)
    pictures = save_pictures(reader)
    for picture, got in zip(pictures, reader.read([1, 24, 20, len(mode)], settings, element="u8"), strict=True):
        np.testing.assert_allclose(
            got.squeeze(), picture.convert(mode).resize((20, 24), FILTERS[interpolation]), atol=1
        )


@pytest.mark.parametrize("anchor", ["center", "top_left"])
def test_letterbox_in_bgr(reader, anchor):
    settings = {"resize": "letterbox", "anchor": anchor, "rounding": "down", "fill": 114, "color": "bgr"}
    settings |= {"scale": 1, "mean": [1, 2, 3], "std": 2}
    jsonschema.validate(settings, SCHEMA)
    pictures = save_pictures(reader)
    for picture, got in zip(pictures, reader.read([1, 3, 40, 40], settings), strict=True):
        size = [side * 40 // max(picture.size) for side in picture.size]
        canvas = Image.new("RGB", (40, 40), (114, 114, 114))
        canvas.paste(
            picture.resize(size, FILTERS["bilinear"]), [(40 - side) // 2 * (anchor == "center") for side in size]
        )
        np.testing.assert_array_equal(got[0].transpose(1, 2, 0), (np.asarray(canvas)[..., ::-1] - [1, 2, 3]) / 2)


def test_hugging_face_configuration(reader):
    settings = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 29}, "resample": 3}
    settings |= {"do_center_crop": True, "crop_size": {"height": 24, "width": 24}, "do_convert_rgb": True}
    settings |= {"do_normalize": True, "image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.2, 0.1]}
    pictures = save_pictures(reader)
    for picture, got in zip(pictures, reader.read([1, 3, 24, 24], settings), strict=True):
        width, height = (29 * side // min(picture.size) for side in picture.size)
        left, top = (width - 24) // 2, (height - 24) // 2
        crop = np.asarray(picture.resize((width, height), FILTERS["bicubic"]))[top : top + 24, left : left + 24]
        np.testing.assert_allclose(
            got[0].transpose(1, 2, 0), (crop / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.2, 0.1], atol=1e-6
        )


@pytest.mark.parametrize(("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})])
def test_cut_pictures_are_refused(reader, kind, options):
    whole = encoded(Image.fromarray(noise(40, 40)), kind, **options)
    for size in [4, 30, len(whole) // 2, len(whole) - 20]:
        (reader.data / "cut.jpg").write_bytes(whole[:size])
        assert f"cut.jpg: the {kind} picture is cut short" in reader.refusal([1, 3, 8, 8])


def test_vast_picture_is_refused(reader):
    (reader.data / "vast.png").write_bytes(png_file(100000, 100000, 8, 2, []))
    assert "the limit is 134 million" in reader.refusal([1, 3, 8, 8])


@pytest.mark.parametrize(("kind", "name"), [("WEBP", "WebP"), ("GIF", "GIF"), ("BMP", "BMP"), ("TIFF", "TIFF")])
def test_other_formats_are_named(reader, kind, name):
    (reader.data / "odd.jpg").write_bytes(encoded(Image.fromarray(noise(4, 4)), kind))
    assert f"odd.jpg is {name}" in reader.refusal([1, 3, 8, 8])
    save_pictures(reader)
    done = reader.call([1, 3, 8, 8])
    assert done.returncode == 0
    assert f"odd.jpg is {name}" in done.stderr


def test_every_type_order_and_version_of_npy(reader):
    rng, arrays = np.random.default_rng(0), []
    for code in ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]:
        for byte_order, axis_order, version in [("<", "C", 1), (">", "C", 2), ("<", "F", 3), (">", "F", 1)]:
            arrays.append(
                rng.uniform(0 if code[0] == "u" else -100, 100, (2, 3, 4)).astype(byte_order + code, axis_order)
            )
            with (reader.data / f"{len(arrays):02}.npy").open("wb") as file:
                np.lib.format.write_array(file, arrays[-1], (version, 0))
    np.testing.assert_array_equal(reader.read([1, 2, 3, 4]), [array[None].astype(np.float32) for array in arrays])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_one_a_sample_and_stacked(reader, save, order):
    stack = np.random.default_rng(0).standard_normal((5, 1, 70, 300)).astype(">f4", order)
    for i, sample in enumerate(stack):
        save(reader.data / f"{i}.npz", note=np.array("ignored"), x=sample)
    save(reader.work / "named.npz", labels=np.arange(5), x=stack)
    save(reader.work / "unnamed.npz", stack[:, 0])
    for path in [reader.data, reader.work / "named.npz", reader.work / "unnamed.npz"]:
        np.testing.assert_array_equal(reader.read([1, 70, 300], path=path), stack)


def test_zip64_index(reader, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 8)
    np.savez(reader.data / "a.npz", other=np.zeros(9), x=np.arange(4))
    assert b"PK\6\6" in (reader.data / "a.npz").read_bytes()
    np.testing.assert_array_equal(reader.read([4]), [np.arange(4)])


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.array([{}, 1], object)}, "pickled"),
        ({"x": np.zeros(2, np.complex64)}, "'c8'"),
        ({"x": np.array(["a", "b"])}, "'U1'"),
        ({"x": np.zeros(2, [("shape", "f4")])}, "named fields"),
        ({"x": np.array([1, 1e300])}, "[1] is infinite, or too large"),
        ({"image": np.zeros(2)}, "no array for input 'x'; it holds 'image'"),
        ({}, "it holds nothing"),
    ],
)
def test_unusable_arrays_are_refused(reader, arrays, words):
    np.savez(reader.data / "bad.npz", **arrays)
    message = reader.refusal([2])
    assert "bad.npz" in message
    assert words in message


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_npz_is_refused_or_read_right(reader, save):
    file = reader.data / "a.npz"
    save(file, x=np.arange(4, dtype=np.float32))
    whole = file.read_bytes()
    for at in range(0, len(whole), 3):
        file.write_bytes(whole[:at])
        assert "a.npz" in reader.refusal([4])
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        status = reader.call([4]).returncode
        assert status == 2 or (status == 0 and np.load(reader.work / "0.npy").tolist() == [0, 1, 2, 3])
