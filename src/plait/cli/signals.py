"""How a command that has started processes ends at Ctrl-C, SIGTERM or SIGHUP."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from plait._launch.launcher import LocalJob


def exit_by(number: signal.Signals) -> NoReturn:
    typer.echo(f"plait: stopped by {number.name}", err=True)
    raise typer.Exit(128 + number)


def forward_signals(launch: "LocalJob") -> list[signal.Signals]:
    """Pass this process's signals on to the ranks. The list collects those that end the job."""
    received: list[signal.Signals] = []

    def stop(number: int, frame: object) -> None:
        impatient = number == signal.SIGINT and number in received
        launch.send_signal(signal.SIGKILL if impatient else number)
        received.append(signal.Signals(number))

    def suspend(number: int, frame: object) -> None:
        launch.send_signal(signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        launch.send_signal(signal.SIGCONT)

    handlers = {signal.SIGINT: stop, signal.SIGTERM: stop, signal.SIGTSTP: suspend}
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it stays ignored.
        handlers[signal.SIGHUP] = stop
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return received


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """An exception ends the ranks and removes unfinished files; a second signal must not cut in."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    received: list[signal.Signals] = []

    def stop(number: int, frame: object) -> NoReturn:
        for each in heeded:
            signal.signal(each, signal.SIG_IGN)
        received.append(signal.Signals(number))
        raise KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    except KeyboardInterrupt:
        exit_by(received[0])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
