"""Runs a function or a script on ranks that use plait.MPI."""

import os
import subprocess
import sys
import textwrap

import plait


def on_ranks(function, ranks):
    """Returns what `function(MPI, MPI.COMM_WORLD)` returned on each rank."""

    def main(_):
        from plait import MPI

        result = function(MPI, MPI.COMM_WORLD)
        MPI.Finalize()
        return result

    return plait.spawn(main, ranks)


def launch(folder, program, *options, launcher="plait run", **variables):
    (script := folder / "script.py").write_text(textwrap.dedent(program))
    command = [sys.executable, "-m", *launcher.split(), *options, script]
    environment = os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)
