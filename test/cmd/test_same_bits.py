"""An int8 bundle gives the same bits on every CPU and thread count, and each CPU runs the plan meant for it."""

import json
from pathlib import Path

import pytest
from programs import NATIVE, emulated, infer, nopal_run

X86_FLAGS = {
    "x86-64-v3": {"avx2", "fma", "bmi2", "f16c"},
    "x86-64-v4-vnni": {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni"},
}
TARGETS = [*X86_FLAGS, "armv8.2-a-dotprod"]
OLD_CPUS = [("x86_64", "Nehalem", "avx2"), ("aarch64", "cortex-a53", "dotprod")]


def host_runs(target):
    return X86_FLAGS[target] <= set(Path("/proc/cpuinfo").read_text().split())


def runner_for(target):
    if target not in X86_FLAGS:
        return emulated("aarch64", "cortex-a76")
    if not host_runs(target):
        pytest.skip(f"this CPU can't run {target}")
    return NATIVE


def reference_bits(case, work):
    plan, logits = infer(case.bundle(), case.samples, work, "--backend", "reference", "--threads", 1)
    assert plan == "reference"
    return logits.tobytes()


@pytest.mark.parametrize("target", TARGETS)
def test_tuned_kernels_give_the_reference_bits(case, target, tmp_path):
    runner, expected = runner_for(target), reference_bits(case, tmp_path)
    for threads in (1, 2, 3):
        plan, logits = infer(case.bundle(target=target), case.samples, tmp_path, "--threads", threads, runner=runner)
        assert plan == target
        assert logits.tobytes() == expected, f"on {threads} threads"


@pytest.mark.parametrize("threads", [2, 3])
def test_reference_kernels_ignore_the_thread_count(case, threads, tmp_path):
    _, logits = infer(case.bundle(), case.samples, tmp_path, "--backend", "reference", "--threads", threads)
    assert logits.tobytes() == reference_bits(case, tmp_path)


@pytest.mark.parametrize("targets", [TARGETS, TARGETS[::-1]], ids=["forwards", "backwards"])
def test_each_cpu_validates_its_best_plan_in_one_bundle(resnet, targets):
    best = {emulated("x86_64", "Haswell"): "x86-64-v3", emulated("aarch64", "cortex-a76"): "armv8.2-a-dotprod"}
    best[NATIVE] = next(filter(host_runs, reversed(X86_FLAGS)), "reference")
    for runner, target in best.items():
        done = nopal_run(resnet.bundle(target=",".join(targets)), "--validate", "--json", runner=runner)
        assert json.loads(done.stdout)["plan"] == target


@pytest.mark.parametrize(("architecture", "cpu", "missing_feature"), OLD_CPUS)
def test_an_older_cpu_falls_back_and_says_why(resnet, architecture, cpu, missing_feature, tmp_path):
    bundle, runner = resnet.bundle(target=",".join(TARGETS)), emulated(architecture, cpu)
    plan, logits = infer(bundle, resnet.samples, tmp_path, runner=runner)
    assert plan == "reference"
    assert logits.tobytes() == reference_bits(resnet, tmp_path)
    warning = nopal_run(bundle, "--validate", runner=runner).stderr.lower()
    assert "reference" in warning
    assert missing_feature in warning
