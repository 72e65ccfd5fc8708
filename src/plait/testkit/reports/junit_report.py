"""The report for CI servers: one test suite, with a test for each case."""

from pathlib import Path

from lxml import etree

from plait._util.files import replacing
from plait._util.text import printable
from plait.testkit.reports import phrases
from plait.testkit.results import CaseResult
from plait.testkit.run.session import Session

TAGS = {"fail": "failure", "skipped": "skipped"}


def write(session: Session, path: Path) -> None:
    suite, counts = printable(Path(session.job.case_file).stem), session.counts
    is_incomplete = bool(session.unfinished)
    totals = {
        "name": suite,
        "tests": str(counts.total() + is_incomplete),
        "failures": str(counts["fail"]),
        "errors": str(counts["error"] + counts["crash"] + counts["timeout"] + is_incomplete),
        "time": f"{session.seconds:.3f}",
    }
    with replacing(path) as file, etree.xmlfile(file, encoding="utf-8") as xml:
        xml.write_declaration()
        with (
            xml.element("testsuites", totals),
            xml.element("testsuite", totals, skipped=str(counts["skipped"])),
        ):
            for result in session.results():
                xml.write("\n", _test(suite, result))
            if is_incomplete:  # As an error, or a CI server would show half a run as green.
                test = etree.Element("testcase", classname=suite, name="the run is complete")
                message = phrases.incompleteness(session)
                etree.SubElement(test, "error", type="incomplete", message=message)
                xml.write("\n", test)


def _test(suite: str, result: CaseResult) -> etree._Element:
    name = printable(f"case {result.id} {result.name}".rstrip())
    seconds = f"{sum(run.seconds for run in result.runs):.6f}"
    test = etree.Element("testcase", classname=suite, name=name, time=seconds)
    facts = [f"{name}: {text}" for name, text in phrases.facts(result)]
    text = printable("\n".join(filter(None, [result.message, *facts])))
    if result.status == "pass":
        if text:
            etree.SubElement(test, "system-out").text = text
        return test
    tag = TAGS.get(result.status, "error")
    outcome = etree.SubElement(test, tag, message=printable(result.message))
    if result.status != "skipped":
        outcome.set("type", result.status)
        outcome.text = "\n\n".join([text, *map(printable, phrases.run_details(result))])
    return test
