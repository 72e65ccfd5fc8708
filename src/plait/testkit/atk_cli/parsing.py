"""Splits ATK's chained command line, whose options have forms that argparse would misread."""

import math
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from plait.errors import ArgumentError
from plait.testkit.atk_cli.options import COMMANDS, REFUSED_COMMANDS, Option

ALIASES = {"aclnn": "pyaclnn", "pytorch": "npu"}  # each tests that backend against cpu
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass
class Command:
    """One command of a chained command line, or one node of a nodes.yaml."""

    name: str
    place: str  # for messages
    values: dict[str, list[str]] = field(default_factory=dict)
    words: list[tuple[str, list[str]]] = field(default_factory=list)  # as typed, by option

    def option(self, spelling: str) -> Option:
        known = {s: o for o in COMMANDS[self.name] for s in (f"--{o.name}", o.short) if s}
        usual = spelling[:2] + spelling[2:].replace("-", "_")
        if usual not in known:
            close = get_close_matches(usual, known, 1, 0.75)
            hint = f"did you mean {close[0]}?" if close else f"see `plait atk {self.name} --help`"
            raise ArgumentError(f"{self.place}: {spelling} is not supported; {hint}")
        return known[usual]

    def add(self, option: Option, spelling: str, value: str) -> None:
        is_off = not option.value and TRUTHS.get(value.lower()) is False
        if option.support == "refused" and not is_off:
            raise ArgumentError(f"{self.place}: {spelling} is not supported: {option.help}")
        if option.support == "ignored" and not is_off:
            warn(f"{spelling} is ignored: {option.help}")
        self.values.setdefault(option.name, []).append(value)

    def text(self, name: str) -> str | None:
        return self.values[name][-1] if name in self.values else None

    def items(self, name: str) -> list[str]:
        """Of an option that may be repeated, or hold several with commas between them."""
        return ",".join(self.values.get(name, ())).replace(",", " ").split()

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise ArgumentError(f"{self.place} needs {self._spelled(name)}")
        return text

    def switch(self, name: str, default: bool = False) -> bool:
        return default if (word := self.choice(name, list(TRUTHS))) is None else TRUTHS[word]

    def choice(self, name: str, allowed: Sequence[str]) -> str | None:
        if (text := self.text(name)) is not None and text.strip().lower() not in allowed:
            raise self.wrong(name, ", ".join(allowed))
        return None if text is None else text.strip().lower()

    def integer(self, name: str, lowest: int, highest: int = 2**63 - 1) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not (text.strip().isdecimal() and len(text) < 20 and lowest <= int(text) <= highest):
            limit = "" if highest == 2**63 - 1 else f" to {highest}"
            raise self.wrong(name, f"whole numbers from {lowest}{limit}")
        return int(text)

    def real(self, name: str, default: float, lowest: float, highest: float) -> float:
        try:
            number = float(self.values.get(name, [default])[-1])
        except ValueError:
            number = math.nan
        if not lowest <= number <= highest:
            raise self.wrong(name, f"{lowest:g} to {highest:g}")
        return number

    def wrong(self, name: str, allowed: str) -> ArgumentError:
        return ArgumentError(
            f"{self.place}: {self._spelled(name)} is {self.text(name)!r:.200}; allowed: {allowed}"
        )

    def _spelled(self, name: str) -> str:
        short = self.option(f"--{name}").short
        return f"{short}/--{name}" if short else f"--{name}"


def parse(arguments: Sequence[str]) -> list[Command]:
    """Any number of `node`s, then one other command."""
    commands: list[Command] = []
    words = deque(arguments)
    while words:
        word, last = words.popleft(), commands[-1] if commands else None
        if last is not None and word.startswith("-"):
            _take_option(last, word, words)
        elif last is not None and last.name in ALIASES and "case" not in last.values:
            last.values["case"] = [word]
            last.words.append(("case", [word]))
        elif word in REFUSED_COMMANDS:
            raise ArgumentError(f"`atk {word}` is not supported: {REFUSED_COMMANDS[word]}")
        elif last is None and word not in COMMANDS:
            raise ArgumentError(f"there is no command {word!r}; allowed: {', '.join(COMMANDS)}")
        elif last is None or (last.name == "node" and word in ("node", "task")):
            commands.append(Command(word, f"node {len(commands) + 1}" if word == "node" else word))
        else:
            raise ArgumentError(
                f"{last.place}: {word!r} is out of place; "
                "the form is: node OPTIONS [node OPTIONS ...] task OPTIONS"
            )
    if commands[-1].name == "node":
        raise ArgumentError("the nodes must be followed by `task -c CASES`")
    return commands


def warn(message: str) -> None:
    print(f"plait: warning: {message}", file=sys.stderr)


def _take_option(command: Command, word: str, words: deque[str]) -> None:
    spelling, equals, value = word.partition("=")
    option, typed = command.option(spelling), [word]
    following = words[0] if words else "--"
    is_option = following.startswith("--") or (following[:1] == "-" and following[1:2].isalpha())
    if not equals:
        if not is_option and (option.value or following.lower() in TRUTHS):
            typed.append(value := words.popleft())
        elif option.value:
            raise ArgumentError(f"{command.place}: {spelling} needs a value ({option.value})")
        else:
            value = "true"
    command.add(option, spelling, value)
    command.words.append((option.name, typed))
