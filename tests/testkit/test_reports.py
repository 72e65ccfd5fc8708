import json
import os
import shutil
import tracemalloc
from collections import Counter
from types import SimpleNamespace
from xml.etree import ElementTree

import msgspec
import openpyxl
import pytest

from plait.testkit import reports
from plait.testkit.job import Job, Node
from plait.testkit.reports import terminal, workbook
from plait.testkit.results import STATUSES, CaseResult, Comparison, Element, OutputCheck, Run
from plait.testkit.standards.spread import NOT_FINITE

AWKWARD = "=1+1 </script><img src=x>]]> & \x1b[2J\x00\ufffe 精度"
SHOWN = "=1+1 </script><img src=x>]]> & \\x1b[2J\\x00\\ufffe 精度"
FORMS = ("json", "junit", "xlsx", "html")


def result_of(case_id):
    status = STATUSES[case_id % len(STATUSES)]
    result = CaseResult(id=case_id, status=status, name=AWKWARD, runs=[Run(node="dut")])
    check = OutputCheck(name="output_0", passed=True, dtype="int8", metrics={"error_to_limit": 0.5})
    if status != "pass":
        result.message, result.reproduce = AWKWARD, f"plait test --id {case_id}"
        result.runs[0].details = AWKWARD
    if status == "fail":
        result.shrunk = "[1, 2]"
        check = OutputCheck(
            name="output_0",
            passed=False,
            dtype="float16",
            metrics={"error_to_limit": None},
            worst=Element(index=[4, 2], actual="nan", expected="1.5"),
            error_histogram=[9] + [0] * 16 + [1],
            error_profile=[0, 1e-3, NOT_FINITE],
        )
    if status in ("pass", "fail"):
        both = {"reference": "ref", "passed": check.passed}
        result.comparisons = [
            Comparison(task="accuracy", standard="md5", is_inferred=True, outputs=[check], **both),
            Comparison(task="performance", ratio=1.25, limit=0.95, **both),
        ]
    return result


def session_of(count, unfinished=0):
    nodes = (Node(name="dut", backend="cpu"), Node(name="ref", backend="cpu"))
    return SimpleNamespace(
        job=Job(case_file="cases\udcff.json", nodes=nodes),
        selected=range(count + unfinished),
        counts=Counter(result_of(case_id).status for case_id in range(count)),
        results=lambda: map(result_of, range(count)),
        unfinished=unfinished,
        passed=False,
        resumed=0,
        seconds=1.0,
    )


def written(folder, form, session):
    reports.write(session, {form: (path := folder / f"report.{form}")})
    return path


def test_the_terminal_shows_what_is_needed_to_go_on():
    assert terminal.failure_lines(result_of(1)) == [
        f"FAIL case 1 {SHOWN}",
        f"  {SHOWN}",
        "  worst element: output_0[4, 2] is nan, expected 1.5 (float16, against ref)",
        "  standard: md5 (inferred)",
        "  shrunk: [1, 2]",
        "  reproduce: plait test --id 1",
    ]
    summary = "\n".join(terminal.summary_lines(session_of(7, unfinished=2)))
    assert "md5 is inferred" in summary and "2 of 9 cases did not finish" in summary
    assert "9 cases: 2 passed, 1 failed, 1 with an error, 1 crashed" in summary


@pytest.mark.parametrize("count", [0, 6])
def test_json_holds_the_results_as_they_are(tmp_path, count):
    text = written(tmp_path, "json", session_of(count, unfinished=1)).read_text("utf-8")
    report = json.loads(text, parse_constant=pytest.fail)
    assert (report["format"], report["version"], report["complete"]) == (
        "plait-test-report",
        1,
        False,
    )
    assert msgspec.convert(report["cases"], list[CaseResult]) == list(map(result_of, range(count)))


@pytest.mark.parametrize("unfinished", [0, 3])
def test_junit_counts_what_it_holds(tmp_path, unfinished):
    [suite] = ElementTree.parse(written(tmp_path, "junit", session_of(6, unfinished))).getroot()
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    assert all(int(suite.get(total)) == len(list(suite.iter(tag))) for total, tag in tags.items())
    assert int(suite.get("errors")) == 3 + bool(unfinished)
    failure = suite.find("testcase/failure")
    assert failure.get("message") == SHOWN
    assert "output_0[4, 2] is nan" in failure.text and "--id 1" in failure.text
    assert "md5 (inferred)" in suite.find("testcase/system-out").text


def test_xlsx_has_every_case_and_lists_the_failures(tmp_path):
    book = openpyxl.load_workbook(written(tmp_path, "xlsx", session_of(6, unfinished=1)))
    assert dict(book["summary"].values)["complete"] is False
    assert [row[2] for row in book["cases"].values] == ["status", *STATUSES]
    headings, *failures = book["failures"].values
    assert [row[0] for row in failures] == [1, 2, 3, 4]
    first = dict(zip(headings, failures[0], strict=True))
    assert (first["name"], first["standard"]) == (SHOWN, "md5 (inferred)")
    assert "[4, 2] is nan" in first["worst element"]


def test_a_workbook_keeps_text_as_text_and_loses_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 5)
    texts = ["=1+1", "{=A1}", "http://example.com", "<r>&</r>", "007", 2**63, "😀" * 40_000]
    with workbook.open_workbook(tmp_path / "book.xlsx") as book:
        sheet = book.sheet("rows", ["text"])
        for text in texts:
            sheet.add([text])
    book = openpyxl.load_workbook(tmp_path / "book.xlsx")
    cells = [cell for page in ("rows", "rows 2") for cell in book[page]["A"][1:]]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert [cell.value.strip() for cell in cells[:-1]] == list(map(str, texts[:-1]))
    assert cells[-1].value == "😀" * 16_380 + " [cut]"


@pytest.mark.parametrize("form", FORMS)
def test_an_interrupted_writing_leaves_the_old_report(tmp_path, form):
    def results():
        yield result_of(0)
        raise KeyboardInterrupt

    old = (path := written(tmp_path, form, session := session_of(2))).read_bytes()
    session.results = results
    with pytest.raises(KeyboardInterrupt):
        written(tmp_path, form, session)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (old, [path])


def test_a_report_that_cannot_be_saved_costs_no_other(tmp_path):
    with pytest.raises(OSError, match="gone"):
        reports.write(session_of(1), {"xlsx": tmp_path / "gone/a", "json": tmp_path / "b"})
    assert (tmp_path / "b").exists()


@pytest.mark.parametrize("form", FORMS)
def test_memory_does_not_grow_with_the_cases(tmp_path, form):
    """Not the peak: the buffers that pack a workbook fill up over its first 800 rows or so."""
    held, session = [], session_of(300)

    def results():
        for case_id in session.selected:
            yield result_of(case_id)
            if case_id in (50, 299):
                held.append(tracemalloc.get_traced_memory()[0])

    written(tmp_path, form, session_of(1))
    session.results = results
    tracemalloc.start()
    written(tmp_path, form, session)
    tracemalloc.stop()
    assert held[1] < held[0] + 70_000


def test_the_page_filters_and_plots(tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    path, surprises = written(tmp_path, "html", session_of(600, unfinished=1)), []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu"]
        ).new_page()
        for event in ("console", "pageerror"):
            tab.on(event, lambda surprise: surprises.append(surprise))
        tab.goto(path.as_uri())
        assert "1 of 601" in tab.inner_text("#incomplete")
        assert (tab.locator("details").count(), tab.locator("#overview svg").count()) == (100, 2)
        tab.select_option("#status", "crash")
        assert tab.inner_text("#shown") == "100 of 600 cases"
        tab.select_option("#status", "")
        tab.select_option("#axis", "dtype")
        assert "float16" in tab.text_content("#overview svg")
        tab.fill("#search", "595")
        text = tab.inner_text(".case")
        for part in (SHOWN, "[4, 2] is nan, expected 1.5", "--id 595", "md5 (inferred)"):
            assert part in text
        assert (tab.locator(".case svg").count(), tab.locator("img").count()) == (2, 0)
    assert surprises == []
