"""WAV files, resampling, chunks and log-mel features against NumPy."""

import struct
import wave

import jsonschema
import numpy as np
import pytest
from reader import SCHEMA, Reader

GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def audio(**settings):
    jsonschema.validate({"audio": settings}, SCHEMA)
    return {"audio": settings}


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body + b"\0" * (len(body) % 2)


def format_chunk(tag=3, channels=1, bits=32, rate=16000, extensible=False):
    frame = channels * bits // 8
    body = struct.pack("<HHIIHH", 0xFFFE if extensible else tag, channels, rate, rate * frame, frame, bits)
    return chunk(b"fmt ", body + (struct.pack("<HHIH", 22, bits, 0, tag) + GUID_TAIL) * extensible)


def riff(*chunks, size=None, mark=b"RIFF"):
    return chunk(mark, b"WAVE" + b"".join(chunks), size)


def save(path, samples, rate=16000):
    path.write_bytes(riff(format_chunk(rate=rate), chunk(b"data", samples.astype("<f4").tobytes())))


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 5])
@pytest.mark.parametrize(("tag", "bits"), [(1, 8), (1, 16), (1, 24), (1, 32), (3, 32), (3, 64)])
def test_every_encoding_is_mixed_down(reader, tag, bits, channels, extensible):
    values = noise(33, channels).astype(np.float64)
    if tag == 3:
        data = values.astype(f"<f{bits // 8}").tobytes()
    else:
        codes = np.floor(values * 2 ** (bits - 1)).astype("<i8")
        values = codes / 2 ** (bits - 1)
        data = (codes + 128 * (bits == 8)).reshape(-1, 1).view(np.uint8)[:, : bits // 8].tobytes()
    file = riff(format_chunk(tag, channels, bits, extensible=extensible), chunk(b"data", data))
    (reader.data / "a.wav").write_bytes(file)
    np.testing.assert_allclose(reader.read([33], audio())[0], values.mean(1), atol=1e-7)


def test_a_file_from_pythons_own_writer(reader):
    with wave.open(str(reader.data / "A.WAV"), "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes(struct.pack("<4h", -32768, -32768, 16384, 0))
    assert reader.read([1, 2], audio(), path=reader.data / "A.WAV")[0].tolist() == [[-1, 0.25]]


SOUND, FORMAT, NOTE = noise(9).tobytes(), format_chunk(), chunk(b"LIST", b"odd")
WIDE_SIZES = chunk(b"ds64", struct.pack("<QQQI", 0, len(SOUND), 9, 0))
LAYOUTS = {
    "odd chunks": riff(NOTE, FORMAT, NOTE, chunk(b"data", SOUND), NOTE),
    "no padding": riff(FORMAT, NOTE[:-1], chunk(b"data", SOUND)),
    "format last": riff(chunk(b"data", SOUND), FORMAT),
    "ffmpeg's pipe": riff(FORMAT, chunk(b"data", SOUND + b"\1\2", 0xFFFFFFFF), size=0xFFFFFFFF),
    "sox's pipe": riff(FORMAT, chunk(b"data", SOUND, 0x7FFFF000), size=0x7FFFF024),
    "sizes of 0": riff(FORMAT, chunk(b"data", SOUND, 0), size=0),
    "RF64": riff(WIDE_SIZES, FORMAT, chunk(b"data", SOUND, 0xFFFFFFFF), NOTE, size=0xFFFFFFFF, mark=b"RF64"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_headers_as_programs_write_them(reader, layout):
    (reader.data / "a.wav").write_bytes(LAYOUTS[layout])
    assert [sample.tobytes() for sample in reader.read(["1..99"], audio())] == [SOUND]


REFUSED = {
    "mu-law": riff(format_chunk(7, bits=8), chunk(b"data", SOUND)),
    "16-bit floats": riff(format_chunk(bits=16), chunk(b"data", SOUND)),
    "no channels": riff(format_chunk(channels=0), chunk(b"data", SOUND)),
    "at 0 Hz": riff(format_chunk(rate=0), chunk(b"data", SOUND)),
    "big-endian": riff(FORMAT, mark=b"RIFX"),
    "is empty": riff(FORMAT, chunk(b"data", b""), NOTE),
    "NaN": riff(FORMAT, chunk(b"data", struct.pack("<f", np.nan))),
    "not those of a .wav file": b"ID3 and so on",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(reader, cause):
    (reader.data / "a.wav").write_bytes(REFUSED[cause])
    message = reader.refusal([9], audio())
    assert "a.wav" in message
    assert cause in message


def test_a_file_that_is_cut_short_is_refused(reader):
    whole = riff(FORMAT, chunk(b"data", SOUND))
    for length in range(1, len(whole), 3):
        (reader.data / "a.wav").write_bytes(whole[:length])
        assert "a.wav" in reader.refusal([9], audio())


def test_settings_that_do_not_fit_the_input(reader):
    save(reader.data / "a.wav", noise(9))
    assert "need preprocessing" in reader.refusal([9])
    assert "no mono float waveform" in reader.refusal([1, 80, 9], audio())
    assert "no mono float waveform" in reader.refusal([9], audio(), element="i16")
    assert "no axis of 80" in reader.refusal([1, 128, 9], audio(log_mel={}))
    assert "doesn't fit" in reader.refusal([9], audio(chunk=8))


@pytest.mark.parametrize(("hop", "starts"), [(None, [0, 8, 16]), (3, [0, 3, 6, 9, 12]), (10, [0, 10]), (50, [0])])
def test_chunks_run_until_one_reaches_the_end(reader, hop, starts):
    save(reader.data / "a.wav", noise(20))
    save(reader.data / "b.wav", noise(3))
    expected = [np.pad(noise(20), (0, 8))[start : start + 8] for start in starts] + [np.pad(noise(3), (0, 5))]
    chunks = reader.read([1, 1, 8], audio(**({"hop": hop} if hop else {})))
    np.testing.assert_array_equal(chunks, np.reshape(expected, (-1, 1, 1, 8)))


def test_a_variable_length_is_not_padded_and_a_fixed_batch_is_filled(reader):
    save(reader.data / "a.wav", noise(20))
    assert [sample.shape for sample in reader.read([1, "2..99"], audio(chunk=8))] == [(1, 8), (1, 8), (1, 4)]
    np.testing.assert_array_equal(reader.read([2, 5], audio()), noise(20).reshape(2, 2, 5))


def resampled(samples, source, rate):
    """The filter's definition, as one matrix."""
    scale = min(1, rate / source)
    times = np.arange(-(-len(samples) * rate // source)) * source / rate
    offsets = scale * (np.arange(len(samples)) - times[:, None])
    window = sum(a * np.cos(k * np.pi * offsets / 64) for k, a in enumerate([0.35875, 0.48829, 0.14128, 0.01168]))
    return (scale * 0.94 * np.sinc(0.94 * offsets) * window * (abs(offsets) < 64)) @ samples


@pytest.mark.parametrize("source", [8000, 11025, 44100, 44101, 48000])
def test_resampled_chunks_are_pieces_of_the_whole(reader, source):
    save(reader.data / "a.wav", noise(1000), source)
    chunks = reader.read(["1..171"], audio())
    np.testing.assert_allclose(np.concatenate(chunks), resampled(noise(1000), source, 16000), atol=1e-6)


@pytest.mark.parametrize(
    ("source", "hz", "gain"), [(44100, 440, 1), (48000, 7000, 1), (8000, 3500, 1), (44100, 8010, 0), (48000, 15000, 0)]
)
def test_a_tone_passes_unless_it_would_alias(reader, source, hz, gain):
    save(reader.data / "a.wav", np.sin(2 * np.pi * hz * np.arange(source // 10) / source), source)
    error = reader.read([1600], audio())[0] - gain * np.sin(2 * np.pi * hz * np.arange(1600) / 16000)
    assert np.abs(error[200:-200]).max() < 1e-5


def log_mel(samples, rate=16000, bands=80, fft_size=400, frame_hop=160):
    padded = np.pad(samples.astype(np.float64), fft_size // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, fft_size)[::frame_hop][: len(samples) // frame_hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(fft_size + 1)[:-1])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(rate / 2000) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hz = np.fft.rfftfreq(fft_size, 1 / rate)
    filters = [np.interp(hz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)]
    logs = np.log10(np.maximum(filters @ power.T, 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


@pytest.mark.parametrize(
    "mel", [{}, {"bands": 128}, {"bands": 40, "fft_size": 512}, {"fft_size": 231, "frame_hop": 77}]
)
def test_log_mel_features_in_both_layouts(reader, mel):
    samples = noise(3000) * np.geomspace(1, 1e-4, 3000, dtype=np.float32)
    save(reader.data / "a.wav", samples)
    bands, hop = mel.get("bands", 80), mel.get("frame_hop", 160)
    padded = log_mel(np.pad(samples, (0, 50 * hop - 3000)), **mel)
    np.testing.assert_allclose(reader.read([1, bands, 50], audio(log_mel=mel)), [[padded]], atol=1e-6)
    np.testing.assert_allclose(
        reader.read(["1..99", bands], audio(log_mel=mel)), [log_mel(samples, **mel).T], atol=1e-6
    )


def test_whispers_own_settings_file(reader):
    save(reader.data / "a.wav", noise(1600))
    settings = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 128, "sampling_rate": 16000}
    np.testing.assert_allclose(reader.read([128, 10], settings), [log_mel(noise(1600), bands=128)], atol=1e-6)
