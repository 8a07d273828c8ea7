"""A suite's report as JUnit's XML. What does not fail the suite, and did not pass, is skipped."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from tenon._blobs import replacing
from tenon._suite.report import CaseResult, SuiteReport

_NOT_XML = re.compile("[^\t\n -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(path: Path, report: SuiteReport) -> None:
    root = Element("testsuites")
    for target in sorted({case.target for case in report.cases}):
        suite = SubElement(root, "testsuite", name=_legal(target))
        suite.extend([_test_case(case) for case in report.cases if case.target == target])
        suite.set("tests", str(len(suite)))
        for total, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
            suite.set(total, str(len(suite.findall(f"*/{tag}"))))
    with replacing(path) as file:
        file.write(tostring(root, encoding="UTF-8", xml_declaration=True))


def _test_case(case: CaseResult) -> Element:
    element = Element(
        "testcase",
        classname=_legal(case.target),
        name=_legal(case.name),
        time=f"{case.seconds:.3f}",
    )
    if case.status == "passed":
        return element
    tag = "failure" if case.status == "failed" and not case.is_farm_fault else "error"
    error = str(case.error or "")
    reason = error.partition("\n")[0] or "the outputs differ"
    if not case.fails_suite:
        tag, reason = "skipped", case.known_failure or reason
    details = SubElement(element, tag, message=_legal(reason))
    details.text = _legal("\n".join([*(str(check) for check in case.checks if not check), error]))
    return element


def _legal(text: str) -> str:
    return _NOT_XML.sub("?", text)
