"""The manual against the tree and the command."""

import re
import subprocess

import pytest

from tests.support.manual import ROOT, blocks_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_command_and_flag_is_in_the_manual(programs):
    def complete(*words):
        return subprocess.check_output(
            [programs / "tenon", "--complete", *words], text=True
        ).split()

    manual = "".join(page.read_text() for page in PAGES)
    reference = (ROOT / "docs/command-line.md").read_text()
    commands = complete("")
    flags = {flag for command in commands for flag in complete(command, "--")} - {"--output"}
    assert len(flags) > 60
    assert [command for command in commands if f"`{command}" not in reference] == []
    assert [flag for flag in sorted(flags) if not re.search(rf"{flag}(?![\w-])", manual)] == []


@pytest.mark.parametrize("folder", ["base", "compiler", "runner", "server"])
def test_the_architecture_names_every_folder(folder):
    page = (ROOT / "docs/architecture.md").read_text()
    below = [path.name for path in (ROOT / folder).iterdir() if path.is_dir()]
    assert [name for name in below if f"`{name}/`" not in page] == []


def test_the_contributors_page_quotes_todays_code():
    code = "".join(path.read_text() for path in ROOT.glob("compiler/*/*.cc"))
    quotes = blocks_of("docs/contributing.md", "cpp")
    assert quotes
    assert [text for _, text in quotes if text not in code] == []
