"""Runs the manual's shell commands, or only gives them to the real command line to parse."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path
from unittest.mock import patch

import typer.main
from in_process import exit_status
from manual import ROOT

from plait.cli.app import app
from plait.testkit.atk_cli.parsing import parse as parse_atk
from plait.testkit.options import parse_node

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
FILE_NAME = re.compile(r"[\w./-]+\.(?:py|json|yaml|xml|log|gz|plan|batch|ccu|bin|csv|c|h|so)\b")
OUTPUT_OPTIONS = ("-o", "--json", "--save")


def split(block):
    """Each command's words. With the last of a `console` line comes the output shown below it."""
    text = block.text.replace("\\\n", " ")
    if block.language == "console":
        entries = [entry.partition("\n")[::2] for entry in re.split(r"(?m)^\$ ", text)[1:]]
    else:
        entries = [(line, "") for line in text.splitlines()]
    for line, shown in entries:
        *first, last = (shlex.split(part, comments=True) for part in line.split(" && "))
        yield from ((words, "") for words in first)
        if last:
            yield last, shown


def find_command(words):
    """The subcommand that the words after `plait` name, and the words that are left."""
    command, words = _root(), list(words)
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        assert words[0] in command.commands, f"plait has no command {words[0]}"
        command = command.commands[words.pop(0)]
    return command, words


@cache
def _root():
    return typer.main.get_command(app)


def parse(words):
    """Checks a command without running it. What it would write is left as an empty file."""
    names = [Path(word).name for word in words]
    if "pip" in names:
        for asked in re.findall(r"\[(.*?)\]", " ".join(words)):
            assert {*asked.split(",")} <= {*EXTRAS}
        return
    for before, word in zip(["", *words], words, strict=False):
        for name in FILE_NAME.findall(word):
            if before in OUTPUT_OPTIONS:
                Path(name).touch()
            assert Path(name).exists(), f"there is no {name}"
    if words[0] == "cd":
        os.chdir(words[1])
    elif "plait" in names and "$@" not in words:
        arguments = [word for word in words[names.index("plait") + 1 :] if word != "&"]
        command, rest = find_command(arguments)
        if command.name == "atk":
            parse_atk(rest)
        else:
            for node in command.make_context(command.name, rest).params.get("node") or ():
                parse_node(node)


def run(words, shown):
    """Returns the exit status, or None for a line that only prepares for others."""
    match words:
        case ["plait", *_]:
            return _run_plait(words)
        case [setting, *rest] if re.match(r"PLAIT_\w+=", setting):
            with patch.dict(os.environ, [setting.split("=", 1)]):
                return run(rest, shown)
        case ["python", *arguments]:
            return subprocess.run([sys.executable, *arguments], check=False).returncode
        case ["cat", name]:  # The page shows a file for the next commands.
            Path(name).write_text(shown)
        case ["cd", _] | ["pip", "install", *_] | ["source", ".venv/bin/activate"]:
            parse(words)
        case _:
            raise AssertionError(f"{words[0]} is unknown here: mark the block as not run")
    return None


def _run_plait(words):
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP)
    handlers = {number: signal.getsignal(number) for number in numbers}
    try:
        return exit_status(*words[1:]) or 0
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
