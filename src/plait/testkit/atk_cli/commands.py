"""Picks the command, or answers --help and --version."""

import textwrap

import plait
from plait.testkit.atk_cli.options import COMMANDS, Option
from plait.testkit.atk_cli.parsing import parse
from plait.testkit.options import require_no_stray_url

WRONG_USAGE = 2
USAGE = """\
Usage: plait atk node OPTIONS [node OPTIONS ...] task OPTIONS   the first node is under test
       plait atk task -n nodes.yaml OPTIONS
       plait atk aclnn CASES [OPTIONS]                          pyaclnn against cpu
       plait atk pytorch CASES [OPTIONS]                        npu against cpu
       plait atk case -f DESIGN [OPTIONS]
       plait atk --version"""
HELP_COLUMN, WIDTH = 36, 100


def run(arguments: list[str]) -> int:
    """Returns the exit status."""
    if arguments[:1] in (["--version"], ["-v"], ["-V"]):
        print(f"plait {plait.__version__}")
        return 0
    if "--help" in arguments or arguments in ([], ["-h"]):
        named = [word for word in arguments if word in COMMANDS]
        print(USAGE, *map(_options_help, named[-1:] or ["node", "task", "case"]), sep="\n\n")
        return 0 if arguments else WRONG_USAGE
    require_no_stray_url(arguments)
    commands = parse(arguments)
    if commands[0].name == "case":
        from plait.testkit.atk_cli.designs import generate

        generate(commands[0])
        return 0
    from plait.testkit.atk_cli.running import run_task

    return run_task(commands)


def _options_help(command: str) -> str:
    return "\n".join([f"Options of {command}:", *map(_option_help, COMMANDS[command])])


def _option_help(option: Option) -> str:
    names = ", ".join(filter(None, [option.short, f"--{option.name}"]))
    head = f"  {names} {option.value or '[true|false]'}"
    forms = {"full": "{}", "ignored": "Ignored: {}.", "refused": "Not supported: {}."}
    indent = " " * HELP_COLUMN
    text = forms[option.support].format(option.help)
    text = textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent)
    return head + text[len(head) :] if len(head) < HELP_COLUMN else f"{head}\n{text}"
