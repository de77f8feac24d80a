"""Both programs end with the right status when a standard stream is closed or full."""

import pytest
from programs import BIN, call

UNWRITABLE = ["&-", "/dev/full"]


def redirected(redirection, program, *words, **options):
    return call("sh", "-c", f'exec "$@" {redirection}', "sh", BIN / program, *words, **options)


@pytest.mark.parametrize("sink", UNWRITABLE)
def test_results_that_are_lost_are_an_error(demo, sink):
    for words in (
        ["nopal", "--help"],
        ["nopal", "inspect", demo.bundle(), "--json"],
        ["nopal-run", "--model", demo.bundle(), "--validate"],
    ):
        assert "standard output" in redirected(f">{sink}", *words, status=2).stderr


@pytest.mark.parametrize("sink", UNWRITABLE)
def test_lost_messages_change_nothing(resnet, sink, tmp_path):
    redirected(f"2>{sink}", "nopal", "inspect", tmp_path / "missing", status=2)
    redirected(f"2>{sink}", "nopal-run", "--model", tmp_path / "missing", "--validate", status=2)

    bundle, idle_flag = tmp_path / "model.nopal", "--no-bias-correction"
    redirected(f"2>{sink}", "nopal", "convert", "--input", resnet.model, "--output", bundle, "--quant=none", idle_flag)
    assert bundle.read_bytes() == resnet.bundle("none").read_bytes()
