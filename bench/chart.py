"""A bar chart of speeds, as SVG."""

from collections.abc import Mapping
from xml.sax.saxutils import escape

_LABELS, _BARS, _WIDTH = 190, 290, 760  # Where they start, and where all ends.
_ROW = 15
_FULL_BAR = 400


def chart_of(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """Draws each group's times in milliseconds as speeds, beside the fastest of that group."""
    parts = [f'<text x="10" y="20" font-weight="bold">{escape(title)}</text>']
    y = 35
    for group, times in groups.items():
        parts.append(f'<text x="10" y="{y + 11}">{escape(group)}</text>')
        for engine, ms in times.items():
            length = _FULL_BAR * min(times.values()) / ms
            colour = "#0b6bcb" if engine == "Tenon" else "#a5adb5"
            parts += [
                f'<text x="{_LABELS}" y="{y + 11}">{escape(engine)}</text>',
                f'<rect x="{_BARS}" y="{y + 1}" width="{length:.0f}" height="12" fill="{colour}"/>',
                f'<text x="{_BARS + length + 5:.0f}" y="{y + 11}">{ms:,.1f} ms</text>',
            ]
            y += _ROW
        y += _ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
