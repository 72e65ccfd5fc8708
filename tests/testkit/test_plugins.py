import sys
from importlib import import_module
from importlib.machinery import PathFinder

import pytest
from executing import case, execute, tensor

from plait.errors import ArgumentError
from plait.testkit.plugins import atk_modules, loader
from plait.testkit.plugins.registries import EXECUTORS

EXECUTOR = """
import atk.tasks.api_execute
from atk.tasks.api_execute.base_api import *
{imports}

@atk.tasks.api_execute.register("{name}")
class Executor(BaseApi):
    def __call__(self, input_data, with_output=False):
        return {result}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a plugin's file. What loading does to this process is undone afterwards."""
    import_module("plait.testkit.executors.base")
    monkeypatch.setattr(EXECUTORS, "_entries", dict(EXECUTORS._entries))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(loader, "_loaded", {})

    def write(path, text=None, name="own", imports="", result="1"):
        (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        executor = EXECUTOR.format(name=name, imports=imports, result=result)
        file.write_text(executor if text is None else text)
        return file

    yield write
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "atk" or module in loader._loaded.values():
            del sys.modules[name]


def result_of(api_type):
    run, outputs, _ = execute(case("a label", tensor(), api_type=api_type))
    return outputs["output_0"].item() if outputs else run.message


def test_every_atk_name_can_be_imported(write):
    modules = [*atk_modules.NAMES, *atk_modules.WHOLE]
    text = "".join(f"import atk.{each}\nfrom atk.{each} import *\n" for each in modules)
    text += "Logger().get_logger().debug(AclFormat.ACL_FORMAT_ND, TensorPtr, nnopbase)\n"
    loader.load_plugins([write("all_names.py", text)])
    names = [names for sources in atk_modules.NAMES.values() for names in sources.values()]
    assert set(" ".join(names).split()) <= set(vars(sys.modules["all_names"]))
    assert PathFinder.find_spec("atk") is None


def test_each_plugin_of_a_folder_finds_its_own_siblings(write, tmp_path):
    for number, folder in enumerate(("a", "b/deeper")):
        write(f"{folder}/golden.py", f"VALUE = {number}")
        write(f"{folder}/executor.py", name=folder, imports="import golden", result="golden.VALUE")
    write("c/__init__.py", "")
    write("c/shared.py", "VALUE = 2")
    write("c/op.py", name="c", imports="from .shared import VALUE", result="VALUE")
    write("d/json.py", name="d", imports="import json", result="json.loads('3')")
    write(".venv/broken.py", "raise SystemExit")
    loader.load_plugins([tmp_path, tmp_path / "a/executor.py"])
    assert [result_of(name) for name in ("a", "b/deeper", "c", "d")] == [0, 1, 2, 3]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_file_that_another_imports_runs_once(write, tmp_path):
    write("first.py", "import second, tally")
    write("second.py", name="second", imports="import tally; tally.n += 1", result="tally.n")
    write("tally.py", "n = 0")
    loader.load_plugins([tmp_path])
    assert result_of("second") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nimport not_installed", "bad.py, line 2: ModuleNotFoundError: .*not_installed"),
        ("\n\ndef f(:", "bad.py, line 3: SyntaxError"),
        ("import sys; sys.exit(0)", "bad.py, line 1: SystemExit"),
        ("from atk.common.log import Nothing", "bad.py, line 1: ImportError: .*Nothing"),
        ("import faulty", r"bad.py, line 1: ZeroDivisionError: .*faulty.py, line 2\)"),
    ],
)
def test_a_plugin_that_fails_to_import(write, text, message):
    write("faulty.py", "\n1 / 0")
    with pytest.raises(ArgumentError, match=message):
        loader.load_plugins([write("bad.py", text)])


def test_a_path_with_no_plugin(write, tmp_path):
    for path, message in ((tmp_path, "no Python file"), (tmp_path / "gone.py", "no such file")):
        with pytest.raises(ArgumentError, match=message):
            loader.load_plugins([path])


def test_two_files_cannot_register_one_name(write):
    with pytest.raises(ArgumentError, match=r"'own' is registered by both .*one.py and .*two.py"):
        loader.load_plugins([write("one.py"), write("two.py")])


def test_a_built_in_can_be_replaced(write):
    loader.load_plugins([write("replacing.py", name="function", result="7")])
    assert result_of("function") == 7


def test_an_unknown_executor_lists_the_known_ones(write):
    loader.load_plugins([write("known.py", name="mine")])
    message = result_of("typo")
    assert "'typo'" in message and "function, method, mine" in message
