"""One run of a job: which cases are left, their way through an engine, and their results."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice

from plait._util.text import printable
from plait.testkit import pipeline
from plait.testkit.cases.description import describe_inputs
from plait.testkit.cases.reading import CaseFile
from plait.testkit.engines import Engine
from plait.testkit.job import Job
from plait.testkit.pipeline import CaseRequest, StepResult
from plait.testkit.results import CaseResult, Status
from plait.testkit.run.journal import Journal
from plait.testkit.standards.catalog import wants_benchmark

MAX_SHRUNK_CASES = 20

Evaluate = Callable[[str], CaseResult]


class Session:
    """One run of a job. After `run`, also an interrupted one, the reports are written from it."""

    def __init__(
        self, job: Job, cases: CaseFile, selected: Sequence[int], resume: bool = False
    ) -> None:
        self.job, self.cases, self.selected = job, cases, selected
        self._journal = Journal(job, resume)
        self.counts: Counter[Status] = Counter(result.status for result in self.results())
        self.resumed = self.counts.total()
        self.seconds = 0.0

    @property
    def unfinished(self) -> int:
        return len(self.selected) - self.counts.total()

    @property
    def passed(self) -> bool:
        """Something must have passed, and nothing be left."""
        return self.counts["pass"] > 0 and self.counts["pass"] + self.counts["skipped"] == len(
            self.selected
        )

    def results(self) -> Iterator[CaseResult]:
        """The finished cases' results, in the order of the file. Each call reads them anew."""
        for case_id in self.selected:
            text = self.cases.text(case_id)
            if (result := self._journal.find(case_id, text)) is not None:
                if result.is_failure and not result.inputs:  # They were never made.
                    result.inputs = describe_inputs(text)
                yield result

    def failures(self) -> Iterator[CaseResult]:
        return (result for result in self.results() if result.is_failure)

    def run(
        self,
        open_engine: Callable[[], Engine],
        reproduce: Callable[[int], str],
        watch: Callable[[CaseResult, list[StepResult]], object],
        shrink: Callable[[str, CaseResult, Evaluate], str] | None = None,
    ) -> None:
        """`shrink` gets a failed case and says what it came to."""
        start = time.perf_counter()
        try:
            with self._started(open_engine) as engine:
                for case_request, step_results in engine.run(self._case_requests()):
                    result = pipeline.conclusion(case_request, step_results)
                    if result.is_failure:
                        result.reproduce = reproduce(case_request.id)
                    self._journal.note(
                        each for step_result in step_results for each in step_result.sources
                    )
                    self._journal.add(case_request.case, result)
                    self.counts[result.status] += 1
                    watch(result, step_results)
                if shrink is not None:
                    self._shrink_failures(engine, shrink)
        except KeyboardInterrupt:
            # It may have come between the journal and the count.
            self.counts = Counter(result.status for result in self.results())
            raise
        finally:
            self.seconds += time.perf_counter() - start

    def close(self) -> None:
        self._journal.close()

    @contextmanager
    def _started(self, open_engine: Callable[[], Engine]) -> Iterator[Engine]:
        """Earlier results count only once the workers have shown that their code is the same."""
        earlier, self.counts = self.counts, Counter()
        with closing(open_engine()) as engine:
            if (changed := self._journal.drop_if_outdated(engine.start())) is None:
                self.counts = earlier
            else:
                self.resumed = 0
                notice = f"plait: {changed} is not as in the earlier run, so every case runs again"
                print(printable(notice), file=sys.stderr)
            yield engine

    def _case_requests(self) -> Iterator[CaseRequest]:
        for case_id in self.selected:
            text = self.cases.text(case_id)
            if self._journal.find(case_id, text) is None:
                yield self._case_request(case_id, text)

    def _case_request(self, case_id: int, text: str) -> CaseRequest:
        return CaseRequest(case_id, self.cases.name(case_id), text, wants_benchmark(self.job, text))

    def _shrink_failures(
        self, engine: Engine, shrink: Callable[[str, CaseResult, Evaluate], str]
    ) -> None:
        for result in islice(self.failures(), MAX_SHRUNK_CASES):

            def evaluate(text: str, case_id: int = result.id) -> CaseResult:
                trial = self._case_request(case_id, text)._replace(is_trial=True)
                [(case_request, step_results)] = engine.run([trial])
                self._journal.note(
                    each for step_result in step_results for each in step_result.sources
                )
                return pipeline.conclusion(case_request, step_results)

            if not result.shrunk:
                text = self.cases.text(result.id)
                result.shrunk = shrink(text, result, evaluate)
                self._journal.add(text, result)
