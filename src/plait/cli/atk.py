"""`plait atk`: the test kit behind the command line of Huawei's ATK."""

import typer

from plait._util.extras import require_extra

# ATK's options are not Click's kind: -bd is one option, and -h names a host.
CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}


def atk(context: typer.Context) -> None:
    """Test an operator with ATK's commands, folders and reports."""
    require_extra("testkit", "torch", "pydantic", "platformdirs", "yaml", "xlsxwriter", "openpyxl")
    from plait.testkit.atk_cli.commands import run

    raise typer.Exit(run(context.args))
