"""nopal inspect and nopal targets."""

import json

import pytest
from programs import inspect, nopal


@pytest.mark.parametrize("quant", ["none", "int8"])
def test_each_arena_is_within_five_percent_of_its_bound(case, quant):
    for plan in inspect(case.bundle(quant))["plans"]:
        assert 0 < plan["arena_lower_bound_bytes"] <= plan["arena_bytes"] <= 1.05 * plan["arena_lower_bound_bytes"]


def test_every_listed_target_gets_a_plan_with_code(resnet):
    targets = [target["name"] for target in json.loads(nopal("targets", "--json").stdout)["targets"]]
    *tuned, reference = inspect(resnet.bundle(target=",".join(targets)))["plans"]
    assert sorted(plan["target"] for plan in tuned) == sorted(targets)
    assert all(plan["code_bytes"] > 0 for plan in tuned)
    assert (reference["target"], reference["code_bytes"]) == ("reference", 0)


def test_a_bundle_keeps_the_models_interface_and_metadata(demo):
    for file in (demo.model, demo.bundle()):
        report = inspect(file)
        assert [tensor["name"] for tensor in report["inputs"] + report["outputs"]] == ["picture", "logits"]
        assert json.loads(report["metadata"]["classes"])[9] == "Ankle boot"
        assert "[1, 1, 28, 28]" in nopal("inspect", file).stdout


def test_a_missing_file_is_named(tmp_path):
    assert "absent.nopal" in nopal("inspect", tmp_path / "absent.nopal", status=2).stderr
