"""A moment by which work must end."""

import math
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Deadline:
    moment: float = math.inf  # On the monotonic clock.

    def within(self, seconds: float) -> "Deadline":
        """Returns the earlier of this deadline and `seconds` from now."""
        return Deadline(min(self.moment, time.monotonic() + seconds))

    def left(self) -> float:
        """In seconds, and 0 once it has passed."""
        return max(self.moment - time.monotonic(), 0)

    def flags(self) -> list[str]:
        """Returns the flags that hold a `tenon` command to it."""
        if math.isinf(self.moment):
            return []
        return [f"--timeout={max(math.ceil(1000 * self.left()), 1)}ms"]


NEVER = Deadline()
