"""nopal-run: validation, benchmarks, and what it says about bad bundles and inputs."""

import json

import networks
import numpy as np
import onnx
import pytest
from programs import convert, infer, inspect, nopal_run, write_input_list


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("quant", ["none", "int8"])
def test_a_good_bundle_validates(case, quant, backend):
    done = nopal_run(case.bundle(quant), "--validate", "--backend", backend, "--json")
    assert (json.loads(done.stdout)["plan"] == "reference") == (backend == "reference")


@pytest.mark.parametrize("with_inputs", [False, True])
def test_bench_reports_its_figures(resnet, with_inputs, tmp_path):
    inputs = ["--input_list", write_input_list(tmp_path, resnet.samples)] if with_inputs else []
    report = json.loads(nopal_run(resnet.bundle(), "--bench", "--duration", 0.05, "--json", *inputs).stdout)
    assert report["plan"] == inspect(resnet.bundle())["plans"][0]["target"]
    for field in ("median_ms", "load_ms", "first_ms", "peak_rss_bytes"):
        assert report[field] > 0, field


def test_a_named_npy_file_gives_what_a_raw_one_does(resnet, tmp_path):
    np.save(tmp_path / "sample.npy", resnet.samples[0])
    (tmp_path / "list.txt").write_text(f"picture:={tmp_path / 'sample.npy'}\n")
    nopal_run(resnet.bundle(), "--input_list", tmp_path / "list.txt", "--output_dir", tmp_path / "out")
    _, expected = infer(resnet.bundle(), resnet.samples[:1], tmp_path)
    assert (tmp_path / "out/Result_0/logits.raw").read_bytes() == expected.tobytes()


def refusal(bundle, inputs, work):
    """The error of a run that must fail and write nothing."""
    done = nopal_run(bundle, "--input_list", inputs, "--output_dir", work / "out", status=2)
    assert not done.stdout
    assert not list(work.glob("out/*"))
    return done.stderr


@pytest.mark.parametrize("kept", [0, 0.0001, 0.01, 0.5, 0.9999])
def test_a_cut_bundle_is_refused(resnet, kept, tmp_path):
    content = resnet.bundle().read_bytes()
    (tmp_path / "cut.nopal").write_bytes(content[: int(kept * len(content))])
    assert "cut.nopal" in refusal(tmp_path / "cut.nopal", write_input_list(tmp_path, resnet.samples), tmp_path)


def test_a_damaged_bundle_is_refused(resnet, tmp_path):
    good, bundle = resnet.bundle().read_bytes(), tmp_path / "damaged.nopal"
    for position in np.geomspace(1, len(good) - 1, 40).astype(int):
        bundle.write_bytes(good[:position] + bytes([good[position] ^ 0x10]) + good[position + 1 :])
        assert "damaged.nopal" in nopal_run(bundle, "--validate", status=2).stderr


def test_an_onnx_file_is_not_taken_for_a_bundle(resnet):
    assert "model.onnx" in nopal_run(resnet.model, "--validate", status=2).stderr


def test_an_input_of_the_wrong_size_is_refused_with_both_sizes(resnet, tmp_path):
    sample = resnet.samples[0]
    message = refusal(resnet.bundle(), write_input_list(tmp_path, [sample.ravel()[:-1]]), tmp_path)
    for word in ("0.raw", "picture", str(sample.nbytes), str(sample.nbytes - 4)):
        assert word in message


def test_a_batch_past_its_bound_is_refused(resnet, tmp_path):
    onnx.save(networks.build("residual", batch="batch"), tmp_path / "model.onnx")
    convert(tmp_path / "model.onnx", tmp_path / "model.nopal", "--quant", "none", "--dim", "batch=1..4")
    inputs = write_input_list(tmp_path, [np.concatenate(resnet.samples[:5])])
    assert "1..4" in refusal(tmp_path / "model.nopal", inputs, tmp_path)


def test_a_missing_file_is_named(resnet, tmp_path):
    inputs = write_input_list(tmp_path, resnet.samples)
    assert "absent.nopal" in refusal(tmp_path / "absent.nopal", inputs, tmp_path)
    assert "absent.txt" in refusal(resnet.bundle(), tmp_path / "absent.txt", tmp_path)
    (tmp_path / "3.raw").unlink()
    assert "3.raw" in refusal(resnet.bundle(), inputs, tmp_path)
