"""docs/api.md lists exactly the public names, and no name of version 0.1.0 has gone."""

import inspect
import multiprocessing
import re
from importlib import import_module
from pathlib import Path

import pytest
from manual import ROOT
from public_names import listed, members

LISTED = listed()
SHOWN_ELSEWHERE = {*LISTED["plait.errors"], *LISTED["plait.plan"]}
RELEASED = Path(__file__).with_name("public_names_0.1.0.txt").read_text().splitlines()


def load(module):
    if module == "plait.torch":
        pytest.importorskip("torch")
    return import_module(module)


def released(prefix):
    """Each line is `module:name.member`, followed by the parameters if it can be called."""
    lines = [line for line in RELEASED if line.startswith(prefix)]
    return [re.fullmatch(r"(.*):([\w.]+)(?:\((.*)\))?", line).groups() for line in lines]


@pytest.mark.parametrize("name", LISTED)
def test_the_page_has_the_names_of_a_module(name):
    module = load(name)
    assert [each for each in LISTED[name] if not hasattr(module, each)] == []
    assert {*LISTED[name]} == {*getattr(module, "__all__", LISTED[name])}


@pytest.mark.parametrize("name", LISTED)
def test_the_page_has_the_members_of_each_class(name):
    for each, shown in LISTED[name].items():
        value = getattr(load(name), each)
        if not inspect.isclass(value):
            assert not shown, each
        elif not (name == "plait" and each in SHOWN_ELSEWHERE):
            assert shown == members(value), each


def test_the_page_has_every_public_package():
    packages = (ROOT / "src/plait").glob("[!_]*/__init__.py")
    exporting = {f"plait.{file.parent.name}" for file in packages if "__all__" in file.read_text()}
    assert "plait.plan" in exporting
    assert exporting <= {*LISTED}


@pytest.mark.parametrize("module", sorted({module for module, _, _ in released("plait")}))
def test_released_names_and_their_parameters_remain(module):
    for _, path, parameters in released(f"{module}:"):
        name, _, member = path.partition(".")
        assert name in LISTED[module], path
        value = getattr(load(module), name)
        if member:
            assert member in members(value), path
            value = getattr(value, member, None)
        if parameters:
            assert_accepts(value, parameters.split(", "), path)


def assert_accepts(function, parameters, path):
    """Those before the `*` keep their positions, and the others their names."""
    now = inspect.signature(function).parameters
    positional = parameters[: parameters.index("*")] if "*" in parameters else parameters
    by_position = [name for name, each in now.items() if each.kind < each.KEYWORD_ONLY]
    assert by_position[: len(positional)] == positional, path
    assert {*parameters} - {"*"} <= {*now}, path


def test_a_plugin_can_import_the_released_names_of_atk(tmp_path):
    for module in ("torch", "pydantic"):
        pytest.importorskip(module)
    imports = [f"from {module} import {name}\n" for module, name, _ in released("atk.")]
    assert imports
    (plugin := tmp_path / "plugin.py").write_text("".join(imports))
    from plait.testkit.plugins.loader import load_plugins

    # In a child, as loading a plugin adds the `atk` modules to the process.
    child = multiprocessing.get_context("fork").Process(target=load_plugins, args=[[str(plugin)]])
    child.start()
    child.join()
    assert child.exitcode == 0
