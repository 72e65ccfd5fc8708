import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

PROGRAM = Path(__file__).with_name("framework_training.py")
NOTICE = "plait: serving the groups that ask for Gloo"


def train(framework, folder, *switch):
    """Each rank's outcome, and how often Plait said that it serves."""
    folder.mkdir()
    command = [sys.executable, "-m", "plait", "run", "-n", "2", *switch, PROGRAM, framework, folder]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    environment = os.environ | variables | {"PLAIT_REPLACE": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)], result.stderr.count(NOTICE)


@pytest.mark.parametrize(
    ("framework", "packages"),
    [("trainer", ["transformers", "accelerate"]), ("lightning", ["lightning"])],
    ids=["trainer", "lightning"],
)
def test_a_framework_trains_under_the_switch_as_on_gloo(framework, packages, tmp_path):
    if not all(map(find_spec, packages)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(packages)}")
    on_gloo, gloo_notices = train(framework, tmp_path / "gloo")
    on_plait, plait_notices = train(framework, tmp_path / "plait", "--replace", "gloo")
    assert (gloo_notices, plait_notices) == (0, 1)
    for gloo, plait in zip(on_gloo, on_plait, strict=True):
        assert gloo["backend"] == plait["backend"] == "gloo"
        assert gloo["plait_calls"] is None
        assert plait["plait_calls"] >= 4  # At least one for each step.
        assert not any(map(torch.equal, plait["before"].values(), plait["after"].values()))
        torch.testing.assert_close(plait["after"], gloo["after"])
        assert plait["loss"] == pytest.approx(gloo["loss"])
    # The ranks saw different batches, so only averaged gradients leave them equal.
    torch.testing.assert_close(on_plait[0]["after"], on_plait[1]["after"], rtol=0, atol=0)
