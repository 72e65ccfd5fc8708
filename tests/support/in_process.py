"""Runs the `plait` command in the test's own process, which spares the start of Python."""

import sys
from unittest.mock import patch

import pytest

from plait.cli import main


def exit_status(*arguments):
    """What it prints is left to `capsys`."""
    command = ["plait", *map(str, arguments)]
    with patch.object(sys, "argv", command), pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code
