"""WAV files through convert and diff."""

import wave

import numpy as np
import onnx
import onnx.parser
from programs import convert, inspect, nopal

# Scores a positive signal as class 0, and a negative one as class 1.
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[1, 4] sound, float[1] gain) => (float[1, 2] logits) <float[4, 2] w = {1, -1, 1, -1, 1, -1, 1, -1}> {
  scores = MatMul(sound, w)
  logits = Mul(scores, gain)
}"""


def test_the_bundle_records_the_settings_and_each_chunk_has_its_recordings_label(tmp_path):
    model, bundle, data = tmp_path / "model.onnx", tmp_path / "model.nopal", tmp_path / "data"
    onnx.save(onnx.parser.parse_model(MODEL), model)
    for label, level in enumerate([9000, -5000]):
        (data / str(label)).mkdir(parents=True)
        with wave.open(str(data / f"{label}/a.wav"), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(np.full(40, level, "<i2").tobytes())
    (tmp_path / "p.json").write_text('{"audio": {"sample_rate": 8000, "hop": 2}}')
    flags = ["--quant", "int8", "--preprocess", tmp_path / "p.json"]
    assert "--input-value" in convert(model, bundle, *flags, "--calib", data, status=2).stderr

    convert(model, bundle, *flags, "--calib", data, "--input-value", "gain=2")
    assert inspect(bundle)["preprocessing"] == {"audio": {"sample_rate": 8000, "hop": 2}}
    report = nopal("diff", model, bundle, "--data", data).stdout
    assert "18 samples" in report
    assert "top-1 100.00% 100.00%" in " ".join(report.split())

    np.save(tmp_path / "gain.npy", [2.0])
    (tmp_path / "list.txt").write_text("data/0/a.wav gain.npy\ndata/1/a.wav gain.npy")
    convert(model, bundle, *flags, "--calib", tmp_path / "list.txt")
    assert inspect(bundle)["provenance"]["calibration_samples"] == "18"
