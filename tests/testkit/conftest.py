import json
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from in_process import exit_status

EXTRA = ("torch", "celery", "redis", "yaml", "pydantic", "xlsxwriter", "platformdirs")
if not all(map(find_spec, EXTRA)):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def kit(tmp_path, monkeypatch, capsys):
    """Runs `plait test` on a list of cases, in a folder of its own. It starts real workers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(cases, *arguments, nodes=("dut=cpu", "ref=cpu"), plugin=None):
        (tmp_path / "cases.json").write_text(json.dumps(cases))
        (report := tmp_path / "report.json").unlink(missing_ok=True)
        command = ["test", "cases.json", "--json", "report.json", *map(str, arguments)]
        command += [word for node in nodes for word in ("--node", node)]
        if plugin is not None:
            (tmp_path / "plugin.py").write_text(plugin)
            command += ["--plugin", "plugin.py"]
        status = exit_status(*command)
        results = json.loads(report.read_text())["cases"] if report.exists() else []
        output, errors = capsys.readouterr()
        return SimpleNamespace(
            exit=status,
            cases={result["id"]: result for result in results},
            statuses=[result["status"] for result in results],
            output=output,
            errors=errors,
        )

    return run
