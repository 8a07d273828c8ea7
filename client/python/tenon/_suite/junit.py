"""A suite's report as JUnit's XML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from tenon._blobs import replacing

_NOT_XML = re.compile("[^\t\n -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class JunitCase:
    target: str
    name: str
    seconds: float
    element: str = ""  # "failure", "error" or "skipped". Empty if it passed.
    message: str = ""
    details: str = ""


def write_junit(path: Path, cases: Sequence[JunitCase]) -> None:
    root = Element("testsuites")
    for target in sorted({case.target for case in cases}):
        suite = SubElement(root, "testsuite", name=_legal(target))
        suite.extend([_test_case(case) for case in cases if case.target == target])
        suite.set("tests", str(len(suite)))
        for total, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
            suite.set(total, str(len(suite.findall(f"*/{tag}"))))
    with replacing(path) as file:
        file.write(tostring(root, encoding="UTF-8", xml_declaration=True))


def _test_case(case: JunitCase) -> Element:
    element = Element(
        "testcase",
        classname=_legal(case.target),
        name=_legal(case.name),
        time=f"{case.seconds:.3f}",
    )
    if case.element:
        SubElement(element, case.element, message=_legal(case.message)).text = _legal(case.details)
    return element


def _legal(text: str) -> str:
    return _NOT_XML.sub("?", text)
