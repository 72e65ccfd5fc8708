"""The pytest plugin. Every run of pytest loads it, so it imports nothing until it meets a suite."""

import sys
from typing import Any


def pytest_pycollect_makeitem(collector: Any, name: str, obj: object) -> Any:
    suites = sys.modules.get("plait.testing._suite")
    if suites is None or type(obj) is not suites.Suite or not collector.funcnamefilter(name):
        return None
    from plait.testing._pytest_items import SuiteCollector

    return SuiteCollector.from_parent(collector, name=name, suite=obj)
