"""A median and its interval, with no assumption about how the noise is distributed."""

import itertools
import math
import statistics
from collections.abc import Iterable


def median_with_interval(samples: Iterable[float], style: str) -> str:
    """Formats "MEDIAN (LOW to HIGH)". With six samples or more, the interval is a 95% one."""
    ordered = sorted(samples)
    count = len(ordered)
    # The number of samples below the true median is binomial. Each tail may hold 2.5%.
    tails = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    cut = max(sum(tail <= 0.025 for tail in tails) - 1, 0)
    median, low, high = statistics.median(ordered), ordered[cut], ordered[-1 - cut]
    return f"{median:{style}} ({low:{style}} to {high:{style}})"
