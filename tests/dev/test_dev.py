"""The parts of ./dev and of the benchmark that decide what gets reported."""

import pytest

from bench.interval import median_with_interval
from tools.dev.testing import count_cases

REPORT = """<testsuites><testsuite>
  <testcase name="passes"/>
  <testcase name="skips"><skipped/></testcase>
  <testcase name="disabled" status="notrun"/>
  {}
</testsuite></testsuites>"""


@pytest.mark.parametrize(
    ("more_cases", "succeeded", "failed"),
    [
        ("", True, 0),
        ("", False, 1),
        ("<testcase><failure/><failure/></testcase><testcase><error/></testcase>", False, 2),
    ],
)
def test_cases_are_counted(tmp_path, more_cases, succeeded, failed):
    (tmp_path / "test.xml").write_text(REPORT.format(more_cases))
    tally = count_cases(tmp_path / "test.xml", succeeded=succeeded)
    assert (tally["passed"], tally["failed"], tally["skipped"]) == (1, failed, 2)


def test_a_test_without_a_report_has_failed(tmp_path):
    assert count_cases(tmp_path / "absent.xml", succeeded=True) == {"failed": 1}


@pytest.mark.parametrize(
    ("count", "text"), [(7, "4 (1 to 7)"), (9, "5 (2 to 8)"), (25, "13 (8 to 18)")]
)
def test_the_interval_has_the_ranks_of_the_sign_test(count, text):
    assert median_with_interval(range(count, 0, -1), "d") == text
