import json
import shlex
import sys
from importlib import metadata
from pathlib import Path

import pytest
from in_process import exit_status

from plait._util.extras import require_extra
from plait.errors import ArgumentError

GRAPH = Path(__file__).parents[1] / "examples/graph/sharded_batch.py"


def advised(message):
    return shlex.split(message.partition("run: ")[2].splitlines()[0])


@pytest.mark.parametrize(
    ("line", "absent", "extra"),
    [
        ("test cases.json --node a=cpu", "torch", "testkit"),
        ("cases design.yaml", "yaml", "testkit"),
        ("worker --broker redis://127.0.0.1", "celery", "testkit"),
        ("atk task", "openpyxl", "testkit"),
        ("bench all_reduce --vs gloo", "torch", "torch"),
        ("bench all_reduce --torch", "torch", "torch"),
        ("bench all_reduce --plot plot.png", "matplotlib", "plot"),
        ("graph bench", "PIL", "image"),
        (f"graph plan {shlex.quote(str(GRAPH))}", "simplejpeg", "image"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(
    line, absent, extra, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, absent, None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("cases.json").touch()
    assert exit_status(*shlex.split(line)) == 2
    *pip, requirement = advised(message := capsys.readouterr().err)
    assert pip == [sys.executable, "-m", "pip", "install"]
    assert f"[{extra}]" in requirement
    assert absent in message


def test_importing_the_backend_without_pytorch_is_an_import_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "plait.torch", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"(?s)pip install .*\[torch\].*CPU build"):
        import plait.torch  # noqa: F401


def test_the_command_names_where_plait_came_from(tmp_path, monkeypatch):
    def requirement(**origin):
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
        with pytest.raises(ArgumentError) as refusal:
            require_extra("image", "a_module_that_nobody_has")
        return advised(str(refusal.value))[-1]

    monkeypatch.setattr(
        metadata, "distributions", lambda name: [metadata.Distribution.at(tmp_path)]
    )
    (wheel := tmp_path / "my files.whl").touch()
    assert requirement(url=wheel.as_uri()) == f"{wheel}[image]"
    git = {"vcs": "git", "commit_id": "12ab"}
    local = "plait[image] @ git+file://localhost/src@12ab"
    assert requirement(url="file:///src", vcs_info=git) == local
    wheel.unlink()
    assert requirement(url=wheel.as_uri()) == requirement() != "plait[image]"
