"""Runs a session for a command: with progress, to its end or to an interruption."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from plait._util.extras import require_extra
from plait._util.progress_bars import Reading, progress_bar
from plait.testkit.engines import Engine
from plait.testkit.job import Job
from plait.testkit.pipeline import StepResult
from plait.testkit.results import CaseResult
from plait.testkit.run.session import Evaluate, Session

PASSED, FAILED, INTERRUPTED = 0, 1, 130


def drive(
    session: Session,
    reproduce: Callable[[int], str],
    write_reports: Callable[[], object],
    print_outcome: Callable[[Session], object],
    broker: str | None = None,
    shrink: Callable[[str, CaseResult, Evaluate], str] | None = None,
    log: Callable[[str], object] | None = None,
) -> int:
    """Returns the exit status. `log` gets what operators and plugins print."""
    is_interrupted = False
    try:
        with _ending_like_ctrl_c(), progress_bar(lambda: _progress(session)):

            def watch(result: CaseResult, step_results: list[StepResult]) -> None:
                for step_result in step_results:
                    if log is not None and step_result.printed:
                        node = step_result.run.node or "main"
                        log(f"[case {result.id}, {node}] {step_result.printed}")

            session.run(lambda: _engine(session.job, broker), reproduce, watch, shrink)
    except KeyboardInterrupt:
        is_interrupted = True
    finally:
        # Also when the broker is lost. A run that never began leaves old reports alone.
        if is_interrupted or session.counts.total():
            write_reports()
    print_outcome(session)
    if is_interrupted:
        print("plait: interrupted; add --resume to go on", file=sys.stderr)
        return INTERRUPTED
    return PASSED if session.passed else FAILED


def _engine(job: Job, broker: str | None) -> Engine:
    if broker is None:
        from plait.testkit.engines.local import LocalEngine

        return LocalEngine(job)
    require_extra("testkit", "celery", "redis", needed_by="--broker")
    from plait.testkit.engines.celery import CeleryEngine

    return CeleryEngine(job, broker)


@contextmanager
def _ending_like_ctrl_c() -> Iterator[None]:
    """A CI job's time limit or a closed terminal should leave reports too."""
    endings = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) == signal.SIG_DFL]
    for ending in endings:
        signal.signal(ending, signal.default_int_handler)
    try:
        yield
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_DFL)


def _progress(session: Session) -> Reading:
    counts = session.counts.copy()  # The run's thread goes on counting.
    failed = counts.total() - counts["pass"] - counts["skipped"]
    label = f"Testing, {failed} not passed" if failed else "Testing"
    return Reading(label, counts.total(), len(session.selected))
