"""What `plait check` and `plait ccu` write, and what they refuse to."""

import os
import sys
from pathlib import Path

import pytest
from xml_schedules import ring_all_gather, ring_all_reduce

import plait
from plait.cli import main

UNSENT = "plait-batch 1\nranks 2\nrank 0\nrecv 8 from 1\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["plait", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def wrong_out_of_place():
    xml = ring_all_gather(3)
    xml.header["outofplace"] = 1
    return xml.text()


@pytest.mark.parametrize(
    "text",
    [UNSENT, wrong_out_of_place(), ring_all_reduce(3).text().replace('cnt="1"', 'cnt="9"', 1)],
    ids=["a reader's finding", "another layout", "a sketch"],
)
def test_a_faulty_file_does_not_become_a_correct_plan(run, text):
    Path("faulty").write_text(text)
    for options in (["--save", "copy.plan"], ["--save", "copy.json"], ["--print", "text"]):
        status, output, errors = run("check", "faulty", *options)
        assert (status, "plait-plan" in output) == (1, False)
        assert "the plan is not written" in errors
    with pytest.raises(plait.PlanError, match="could pass for correct"):
        plait.save_plan(plait.load_plan("faulty"), "copy.plan")
    assert list(Path().iterdir()) == [Path("faulty")]


def test_a_plan_that_shows_its_own_faults_is_saved(run):
    Path("wrong.xml").write_text(ring_all_reduce(3).text().replace("allreduce", "alltoall"))
    assert run("check", "wrong.xml", "--save", "copy.plan")[0] == 1
    assert "wrong-result" in run("check", "copy.plan")[1]


def test_saving_nothing_is_said(run):
    Path("junk").write_text("Dear reader")
    assert "copy.plan is not written" in run("check", "junk", "--save", "copy.plan")[2]


@pytest.mark.parametrize(
    "command", ["check in --save in", "ccu assemble in -o in", "ccu disassemble in -o in"]
)
def test_an_input_is_not_replaced(run, command):
    text = ring_all_reduce(2).text() if "check" in command else "Load SqeArg[0] to Xn[1]  # mine"
    Path("in").write_text(text)
    status, _, errors = run(*command.split())
    assert (status, Path("in").read_text()) == (2, text)
    assert "would replace an input" in errors


@pytest.mark.parametrize("copy", ["copy.plan", "copy.json"])
def test_a_file_whose_name_is_not_utf8_is_saved(run, copy):
    name = os.fsdecode(b"caf\xe9.xml")
    Path(name).write_text(ring_all_reduce(2).text())
    assert run("check", name, "--save", copy)[0] == 0
    assert plait.load_plan(copy).digest == plait.load_plan(name).digest
