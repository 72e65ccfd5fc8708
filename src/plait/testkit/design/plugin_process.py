"""Runs generator plugins in a process of their own, where `atk.*` can be imported."""

import faulthandler
import os
import random
import shutil
import signal
import subprocess
import sys
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import BinaryIO, NoReturn

import msgspec

from plait._util.processes import REPEATABLE, command_for, how_it_ended
from plait.errors import ArgumentError, PlaitError
from plait.testkit.design.writing import Expansion, ExpansionRequest, plugin_line, write_cases

REQUEST, CASES, ANSWER = "request", "cases", "answer"
GRACE_SECONDS = 5
STDERR = 2


def write_cases_apart(request: ExpansionRequest, out: BinaryIO) -> Expansion:
    with TemporaryDirectory(prefix="plait-cases-") as name:
        folder = Path(name)
        (folder / REQUEST).write_bytes(msgspec.json.encode(request))
        status = subprocess.run(
            command_for(main, name),
            stdin=subprocess.DEVNULL,
            stdout=STDERR,  # What plugins print must not mix with the command's result.
            env=os.environ | REPEATABLE,
            check=False,
        ).returncode
        if not (folder / ANSWER).exists():
            ending = how_it_ended(status, guess_why=True)
            how = f"it {ending}" if status < 0 else f"exit code {status}"
            raise PlaitError(f"the generator's process ended before its last case: {how}")
        answer: Expansion | str = msgspec.json.decode(
            (folder / ANSWER).read_bytes(), type=Expansion | str
        )
        if isinstance(answer, str):
            raise ArgumentError(answer)
        with (folder / CASES).open("rb") as cases:
            shutil.copyfileobj(cases, out)
    return answer


def main() -> NoReturn:
    from plait.testkit.plugins.loader import load_plugins

    folder = Path(sys.argv[1])
    del sys.argv[1:]
    request = msgspec.json.decode((folder / REQUEST).read_bytes(), type=ExpansionRequest)

    def finish(answer: Expansion | str) -> NoReturn:
        (folder / ANSWER).write_bytes(msgspec.json.encode(answer))
        os._exit(0)  # A plugin can neither catch this nor delay it with its threads.

    def give_up(_: int, frame: FrameType | None) -> None:
        line = plugin_line(traceback.extract_stack(frame))
        finish(f"the generator made no case in {request.timeout:g} s, and was stopped{line}")

    def wind_clock() -> None:
        signal.setitimer(signal.ITIMER_REAL, request.timeout)
        # For native code, which lets no signal handler run.
        faulthandler.dump_traceback_later(request.timeout + GRACE_SECONDS, exit=True)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, give_up)
    try:
        wind_clock()
        random.seed(request.seed)
        load_plugins(request.plugins)
        _seed_libraries(request.seed)
        with (folder / CASES).open("wb") as out:
            expansion = write_cases(request, out, wind_clock)
    except (PlaitError, OSError) as error:
        finish(str(error))
    finish(expansion)


def _seed_libraries(seed: int) -> None:
    """Seeds the libraries that the plugins have imported."""
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed % 2**32)
