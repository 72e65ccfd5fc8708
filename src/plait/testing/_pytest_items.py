"""Shows the cases of a suite to pytest, each as a test."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from plait.testing._cases import Case
from plait.testing._suite import Suite


class SuiteCollector(pytest.Collector):
    def __init__(self, *, suite: Suite, **node: Any) -> None:
        super().__init__(**node)
        self.suite = suite

    def collect(self) -> Iterator[pytest.Item]:
        for case in self.suite.cases():
            yield CaseItem.from_parent(self, name=f"{case.fields['id']}-{case.label}", case=case)

    def teardown(self) -> None:
        self.suite.close()


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self._case = case

    def runtest(self) -> None:
        assert isinstance(self.parent, SuiteCollector)
        try:
            verdict = self.parent.suite.judge(self._case)
        except BaseException:  # After an interruption, a worker may still be at this case.
            self.parent.suite.close()
            raise
        if verdict.failure:
            pytest.fail(verdict.failure, pytrace=False)
        if verdict.refusal:
            pytest.skip(verdict.refusal)

    def reportinfo(self) -> tuple[Path, int, str]:
        assert self.parent is not None
        return self.path, 0, f"{self.parent.name}[{self.name}]"
