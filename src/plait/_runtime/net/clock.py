"""The clock of the network's deadlines. It stands still while the process is suspended."""

import time

# Whoever waits for a deadline reads the clock this often, so a much longer gap was a suspension.
TICK_SECONDS = 0.25
_LONGEST_GAP_SECONDS = 1.0

_last = (time.monotonic(), 0.0)  # one tuple, as several threads read the clock


def now() -> float:
    global _last
    (then, reading), present = _last, time.monotonic()
    _last = present, (reading := reading + min(present - then, _LONGEST_GAP_SECONDS))
    return reading
