import subprocess
import sys

import plait


def test_version():
    output = subprocess.check_output([sys.executable, "-m", "plait", "--version"], text=True)
    assert output == f"plait {plait.__version__}\n"


def test_commands_are_not_loaded_before_they_run():
    program = "import sys, plait.cli.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "plait.cli.bench" in loaded
    assert not loaded & {"plait._bench", "plait._launch.launcher", "torch", "matplotlib"}
