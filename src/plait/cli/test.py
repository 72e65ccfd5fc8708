"""`plait test`: compare an operator across backends, case by case."""

import shlex
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from plait._util.extras import require_extra
from plait.cli.options import panel, size_if_given
from plait.errors import ArgumentError

# They say which cases run and where results go, so a command for one case leaves them out.
NOT_REPRODUCED = ("--id", "--skip", "--sample", "--json", "--junit", "--xlsx", "--html")
NOT_REPRODUCED_FLAGS = ("--resume", "--shrink", "--boundary", "--no-boundary")
OPINFO_NODES = ("dut=compile", "ref=cpu")
Many = list[str] | None


def _refusing_stray_urls(broker: str | None) -> str | None:
    from plait.testkit.options import require_no_stray_url

    require_no_stray_url(sys.argv[1:])
    return broker


# Eager, so that it comes before Typer's own complaints, which quote their argument.
GUARDS_URL: dict[str, Any] = {"callback": _refusing_stray_urls, "is_eager": True}

_which, _data, _judging = panel("Which cases"), panel("Data"), panel("Standards and tasks")
_running, _results, _opinfo = panel("Running"), panel("Results"), panel("OpInfo")


def test(
    cases: Annotated[
        Path | None, typer.Argument(metavar="CASES", help="A case file, as ATK's JSON.")
    ] = None,
    node: Annotated[
        Many,
        typer.Option(
            metavar="NAME=BACKEND",
            help="The first is under test, and the others are references. Backends: cpu, gpu, "
            "npu, compile[:dynamic], aclnn:LIBRARY, dist:GROUP, saved:FOLDER, timings:REPORT.",
        ),
    ] = None,
    plugin: Annotated[Many, typer.Option(help="A Python file, or a folder of them.")] = None,
    opinfo: Annotated[
        Many, _opinfo(metavar="NAME", help="In place of CASES: an operator's samples in PyTorch.")
    ] = None,
    dtype: Annotated[Many, _opinfo(help="The samples' dtypes; by default fp32.")] = None,
    per_dtype: Annotated[
        int | None, _opinfo(min=1, help="At most so many samples of an operator in each dtype.")
    ] = None,
    backward: Annotated[bool, _opinfo("--backward", help="Compare gradients too.")] = False,
    ids: Annotated[Many, _which("--id", help="Only these, such as 3,10-19.")] = None,
    skip: Annotated[Many, _which(help="Not these.")] = None,
    sample: Annotated[int | None, _which(min=1, help="So many, picked by the seed.")] = None,
    boundary: Annotated[bool | None, _which(help="Only boundary cases, or none.")] = None,
    seed: Annotated[int, _data(min=0, max=2**32 - 1, help="Added to each case's own.")] = 0,
    strided: Annotated[
        float, _data(min=0, max=1, help="The share of cases with non-contiguous inputs.")
    ] = 0,
    inputs: Annotated[str | None, _data(metavar="FOLDER", help="Use saved inputs.")] = None,
    max_input: Annotated[
        str | None, _data(metavar="SIZE", help="Refuse a case with more input, such as 2GiB.")
    ] = None,
    task: Annotated[
        Many, _judging(help="accuracy (the default), determinism, performance, memory or run.")
    ] = None,
    standard: Annotated[str | None, _judging(help="In place of every case's own.")] = None,
    option: Annotated[
        Many, _judging(metavar="NAME=VALUE", help="Override an option of the standard.")
    ] = None,
    map_standard: Annotated[
        Many, _judging(metavar="NAME=STANDARD", help="Judge by STANDARD where a case says NAME.")
    ] = None,
    benchmark: Annotated[
        str, _judging(help="The high-precision run: cpu, gpu, npu or saved:FOLDER.")
    ] = "cpu",
    repeats: Annotated[int, _judging(min=2, help="Calls that must agree, for determinism.")] = 50,
    warm_up: Annotated[int, _judging(min=0, help="At most so many calls before timing.")] = 300,
    samples: Annotated[int, _judging(min=1, help="At most so many timed calls.")] = 20,
    timeout: Annotated[float, _running(help="Seconds for one case on one node.")] = 650,
    max_memory: Annotated[str | None, _running(metavar="SIZE", help="Per worker.")] = None,
    broker: Annotated[
        str | None,
        _running(metavar="URL", help="Run on `plait worker`s, through this Redis.", **GUARDS_URL),
    ] = None,
    resume: Annotated[bool, _running("--resume", help="Keep this job's earlier results.")] = False,
    verbose: Annotated[bool, _running("--verbose", "-v", help="Show what plugins print.")] = False,
    json: Annotated[Path | None, _results(metavar="FILE")] = None,
    junit: Annotated[Path | None, _results(metavar="FILE")] = None,
    xlsx: Annotated[Path | None, _results(metavar="FILE")] = None,
    html: Annotated[Path | None, _results(metavar="FILE")] = None,
    save: Annotated[Many, _results(help="input, input_final or output.")] = None,
    save_to: Annotated[
        str, _results(metavar="FOLDER", help="For --save and --shrink.")
    ] = "plait_output",
    shrink: Annotated[
        bool, _results("--shrink", help="Reduce each failure to a small failing shape.")
    ] = False,
) -> None:
    """Test an operator against references."""
    require_extra("testkit", "torch", "pydantic", "platformdirs", "xlsxwriter")
    if broker is not None:
        require_extra("testkit", "celery", "redis", needed_by="--broker")
    from plait.testkit import options, pipeline, reports
    from plait.testkit.cases.reading import CaseFile
    from plait.testkit.cases.selection import Selection, parse_ids, select
    from plait.testkit.job import LONGEST_TIMEOUT, SAVED_ITEMS, TASKS, Job
    from plait.testkit.options import parse_node
    from plait.testkit.reports.terminal import print_outcome
    from plait.testkit.run.driver import drive
    from plait.testkit.run.session import Session
    from plait.testkit.run.shrink import shrinker

    if not timeout > 0:
        raise ArgumentError(f"--timeout is {timeout:g}; allowed: seconds above 0")
    benchmark_backend, benchmark_outputs = options.benchmark(benchmark)
    if (cases is None) == (not opinfo):
        raise ArgumentError("give either a case file or --opinfo NAME")
    nodes = tuple(map(parse_node, node or (OPINFO_NODES if opinfo else ())))
    if cases is None:
        require_extra("testkit", "expecttest", needed_by="--opinfo")
        from plait.testkit import opinfo as opinfo_cases

        cases = opinfo_cases.case_file(opinfo or (), dtype or (), per_dtype, backward)
        plugin = [opinfo_cases.PLUGIN, *(plugin or ())]
    elif dtype or per_dtype or backward:
        raise ArgumentError("--dtype, --per-dtype and --backward are for --opinfo")
    job = Job(
        case_file=str(cases),
        nodes=nodes,
        plugins=tuple(plugin or ()),
        tasks=options.choices("--task", task or ["accuracy"], TASKS),
        timeout=min(timeout, LONGEST_TIMEOUT),
        seed=seed,
        input_folder=inputs,
        strided_share=strided,
        max_case_bytes=size_if_given("--max-input", max_input),
        max_worker_bytes=size_if_given("--max-memory", max_memory),
        standard=standard,
        standard_options=options.pairs("--option", option),
        standard_map=options.pairs("--map-standard", map_standard),
        benchmark_backend=benchmark_backend,
        benchmark_outputs=benchmark_outputs,
        repeats=repeats,
        warm_up_calls=warm_up,
        timed_calls=samples,
        save=options.choices("--save", save or (), SAVED_ITEMS),
        save_folder=save_to,
    )
    pipeline.require_sound(job)
    asked = {"json": json, "junit": junit, "xlsx": xlsx, "html": html}
    destinations = {form: path for form, path in asked.items() if path is not None}
    reports.require_destinations(job, destinations)
    case_file = CaseFile(cases)
    selection = Selection(
        keep=parse_ids("--id", ids) if ids else None,
        drop=parse_ids("--skip", skip or ()),
        sample=sample,
        boundary=boundary,
        seed=seed,
    )
    with closing(Session(job, case_file, select(case_file, selection), resume)) as session:
        command = reproducing_arguments(sys.argv[1:])
        status = drive(
            session,
            lambda case_id: shlex.join(["plait", *command, "--id", str(case_id)]),
            lambda: reports.write(session, destinations),
            print_outcome,
            broker,
            shrinker(job) if shrink else None,
            (lambda text: print(text.rstrip(), file=sys.stderr)) if verbose else None,
        )
    raise typer.Exit(status)


def reproducing_arguments(arguments: list[str]) -> list[str]:
    """Without the broker's password, as reports are passed round."""
    from plait.testkit.options import without_password

    kept, remaining = [], iter(arguments)
    for argument in remaining:
        if argument in NOT_REPRODUCED:
            next(remaining, None)
        elif argument.partition("=")[0] not in (*NOT_REPRODUCED, *NOT_REPRODUCED_FLAGS):
            kept.append(without_password(argument))
    return kept
