"""An algorithm is one file in the package, which registers itself."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from plait import algorithms
from plait.algorithms.catalog import ALGORITHMS, PAIRWISE, canonical_name, register

NEW_FILE = """
from plait.algorithms.catalog import register


@register("first_to_all", "broadcast", aliases=["flat"])
def broadcast(request):
    plan = request.builder()
    message = plan.root.send(plan.root.input, to=plan.root.peers)
    for rank in plan.root.peers:
        rank.copy(rank.receive(message), rank.output)
    return plan.build()
"""
# Puts a copy of the package in the place of the installed one.
PROGRAM = """
import importlib.util, sys
import plait

spec = importlib.util.spec_from_file_location("plait.algorithms", sys.argv[1] + "/__init__.py")
sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
plan = plait.build_plan("broadcast", "Flat", 3)
print("first_to_all" in package.ALGORITHMS["broadcast"], plan.name, plait.check_plan(plan).ok)
"""


def test_a_new_file_is_a_new_algorithm(tmp_path):
    copy = shutil.copytree(Path(algorithms.__file__).parent, tmp_path / "algorithms")
    (copy / "added.py").write_text(NEW_FILE)
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, copy], text=True)
    assert printed.split() == ["True", "first_to_all", "True"]


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="all_reduce already has an algorithm named ring"):
        register("ring", "all_reduce")(print)


def test_priority_decides_the_order_and_not_the_names_of_the_files():
    assert list(ALGORITHMS["all_reduce"])[:4] == ["one_shot", "two_shot", "ring", "star"]
    assert list(ALGORITHMS["reduce"])[:3] == ["star", "two_shot", "ring"]
    assert PAIRWISE["all_to_all"][:3] == ("mesh", "pairwise", "direct")


def test_a_family_means_its_member_only_where_it_has_another_name():
    meanings = [canonical_name("Full mesh", each) for each in ("reduce", "gather", "all_gather")]
    assert meanings == ["two_shot", "star", "mesh"]
