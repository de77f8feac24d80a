"""--outputs and --input-value, through convert, diff and nopal-run, with data that was saved for the whole model."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import float_logits, sqnr_db
from programs import convert, infer, inspect, nopal, nopal_run

MODEL = """
<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]>
g (int64 sr, float[batch, 4] x, string[a, b] note, float[batch, 3] state) => (float[batch, 3] y)
<int64 wide = {16000}, float[4, 3] w = {1, -2, 3, 0.5, 1, -1, 2, 0.25, 1, -3, 1, 2}> {
  is_wide = Equal(sr, wide)
  chosen = If(is_wide) <
    then_branch = t () => (float[batch, 4] magnitude) { magnitude = Abs(x) },
    else_branch = e () => (float[batch, 4] other) { other = vendor.Narrow(x) }>
  product = MatMul(chosen, w)
  logits = Add(product, state)
  y = vendor.Decode(logits, note)
}"""
FLAGS = ["--outputs", "logits", "--input-value", "sr=16000", "--input-value", "state=0.1,0.2,0.3"]
SAMPLES = np.random.default_rng(3).standard_normal((16, 1, 4)).astype(np.float32)
STATE = np.array([[0.1, 0.2, 0.3]])


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def save_data(form, folder, last_rate):
    """Each sample holds all four of the model's inputs."""
    folder.mkdir()
    rates = [16000] * (len(SAMPLES) - 1) + [last_rate]
    if form == "stack":
        np.savez(folder / "all.npz", sr=rates, x=SAMPLES, state=[STATE] * len(SAMPLES))
        return folder / "all.npz"
    lines = []
    for index, (rate, x) in enumerate(zip(rates, SAMPLES, strict=True)):
        arrays = {"sr": rate, "x": x, "note": 0, "state": STATE}
        if form == "named":
            np.savez(folder / f"{index}.npz", **arrays)
        elif form == "unnamed":
            np.savez(folder / f"{index}.npz", *arrays.values())
        elif form == "onnx":
            (folder / f"test_data_set_{index:02}").mkdir()
            for number, array in enumerate(arrays.values()):
                tensor = onnx.numpy_helper.from_array(np.array(["text"] if number == 2 else array))
                onnx.save_tensor(tensor, folder / f"test_data_set_{index:02}/input_{number}.pb")
        else:
            for name, array in arrays.items():
                np.asarray(array, np.float32).tofile(folder / f"{name}{index}.raw")
            lines.append(" ".join(f"{name}:=" * (form == "named list") + f"{name}{index}.raw" for name in arrays))
    if not lines:
        return folder
    (folder / "list.txt").write_text("\n".join(lines))
    return folder / "list.txt"


def diff_report(model, bundle, data):
    return json.loads(nopal("diff", model, bundle, "--data", data, "--json", "-").stdout)


def test_the_bundle_has_only_what_is_left(model, tmp_path):
    bundle = tmp_path / "model.nopal"
    assert "'note'" in convert(model, bundle, "--quant", "none", *FLAGS).stderr
    report = inspect(bundle)
    assert [port["name"] for port in report["inputs"] + report["outputs"]] == ["x", "logits"]
    assert report["provenance"]["input_value:sr"] == "16000"

    weights = onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[1])
    assert sqnr_db((np.abs(SAMPLES) @ weights + STATE).ravel(), infer(bundle, SAMPLES, tmp_path)[1]) > 100
    np.save(tmp_path / "x.npy", SAMPLES)
    assert diff_report(model, bundle, tmp_path / "x.npy")["outputs"][0]["identical"]


def test_only_the_branch_that_is_taken_is_blamed(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL.replace("Abs(", "vendor.Wide(")), tmp_path / "model.onnx")
    message = convert(tmp_path / "model.onnx", tmp_path / "model.nopal", "--quant", "none", *FLAGS, status=2).stderr
    assert "Wide" in message
    assert "Narrow" not in message


def test_another_value_takes_the_other_branch(model, tmp_path):
    flags = ["--quant", "none", "--outputs", "logits", "--input-value", "sr=8000"]
    assert "Narrow" in convert(model, tmp_path / "model.nopal", *flags, status=2).stderr


@pytest.mark.parametrize("form", ["named", "unnamed", "stack", "onnx", "list", "named list"])
def test_data_may_hold_a_pinned_input_but_only_with_its_value(model, form, tmp_path):
    bundle = tmp_path / "model.nopal"
    same, other = save_data(form, tmp_path / "same", 16000), save_data(form, tmp_path / "other", 8000)
    convert(model, bundle, "--quant", "int8", "--calib", same, *FLAGS)
    assert diff_report(model, bundle, same)["outputs"][0]["sqnr_db"] > 30
    for done in (
        convert(model, bundle, "--quant", "int8", "--calib", other, *FLAGS, status=2),
        nopal("diff", model, bundle, "--data", other, status=2),
    ):
        assert "input 'sr' holds 8000, but --input-value pins it to 16000" in done.stderr


def test_a_cut_inside_a_fusion_gives_the_onnx_tensor(resnet, tmp_path):
    whole = onnx.load(resnet.model)
    conv = [node for node in whole.graph.node if node.op_type == "Conv"][1]
    norm = next(node for node in whole.graph.node if conv.output[0] in node.input)
    names, bundle = [conv.output[0], norm.output[0]], tmp_path / "model.nopal"
    convert(resnet.model, bundle, "--quant", "none", "--outputs", ",".join(names))
    sample = resnet.samples[:1]
    np.save(tmp_path / "x.npy", sample[0])
    (tmp_path / "list.txt").write_text("x.npy")
    nopal_run(bundle, "--input_list", tmp_path / "list.txt", "--output_dir", tmp_path)
    for name in names:
        whole.graph.output[0].CopyFrom(onnx.ValueInfoProto(name=name))
        actual = np.fromfile(tmp_path / f"Result_0/{name}.raw", np.float32)
        assert sqnr_db(float_logits(whole.SerializeToString(), sample), actual) > 100
    assert [output["name"] for output in diff_report(resnet.model, bundle, tmp_path / "x.npy")["outputs"]] == names


def test_a_tensor_inside_a_branch_is_refused(model, tmp_path):
    done = convert(model, tmp_path / "model.nopal", "--quant", "none", "--outputs", "magnitude", status=2)
    assert "inside a branch" in done.stderr
