"""The code in the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks_of(page: str, *languages: str) -> list[tuple[str, str]]:
    """Returns the language and the text of each of the page's blocks in one of these."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)
    return [(language, text) for language, text in blocks if language in languages]
