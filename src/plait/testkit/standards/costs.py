"""The verdicts on time and on peak memory."""

from typing import NamedTuple

from plait.errors import PlaitError
from plait.testkit.job import Job
from plait.testkit.results import Comparison, Run
from plait.testkit.standards.options import spelled, threshold

MIN_SPEED, MIN_DEVICE_SPEED = "min_speed_ratio", "min_device_speed_ratio"
MAX_MEMORY = "max_memory_ratio"
COST_OPTIONS = (MIN_SPEED, MIN_DEVICE_SPEED, MAX_MEMORY)
SPEED_CLASSES = ("key", "not_key", "dsa")
# ATK does not publish its own. These are the figures that case files give, when they give any.
USUAL_SPEED, USUAL_MEMORY = 0.95, 1.1


class SpeedLimits(NamedTuple):
    label: str
    device: float
    wall: float
    is_inferred: bool


def speed_limits(job: Job, perf: object) -> SpeedLimits:
    name, given = "", perf
    if isinstance(perf, dict) and len(perf) == 1:
        [(name, given)] = perf.items()
    elif perf is None or (isinstance(perf, str) and perf.lower() in SPEED_CLASSES):
        name, given = perf or "not_key", None
    options = _options(job)
    if MIN_SPEED in options:
        wall = options[MIN_SPEED]
        return SpeedLimits(MIN_SPEED, options.get(MIN_DEVICE_SPEED, wall), wall, False)
    pair = given if isinstance(given, list | tuple) else [USUAL_SPEED if given is None else given]
    try:
        device, wall = (threshold("perf", each) for each in (pair if pair[1:] else [*pair, *pair]))
    except (PlaitError, ValueError):
        raise PlaitError(
            f"standard.perf is {perf!r:.80}; allowed: key, not_key, DSA, or two ratios such as "
            f"[0.95, 0.95]; or set --option {MIN_SPEED}=RATIO"
        ) from None
    return SpeedLimits(
        f"perf:{name}" if name else "perf", options.get(MIN_DEVICE_SPEED, device), wall, True
    )


def memory_limit(job: Job, mem: object) -> tuple[float, bool]:
    """With whether it is inferred."""
    given = _options(job).get(MAX_MEMORY, mem)
    return (USUAL_MEMORY, True) if given is None else (threshold("standard.mem", given), False)


def compare_speed(job: Job, limits: SpeedLimits, tested: Run, reference: Run) -> Comparison:
    problems = [problem for run in (tested, reference) if (problem := _unusable(job, run))]
    ratios: dict[str, float] = {}
    for clock, least in (("wall", limits.wall), ("device", limits.device)):
        ours, theirs = (getattr(run.timing, clock, None) for run in (tested, reference))
        if ours and theirs:
            ratios[clock] = theirs / ours
            if ratios[clock] < least:
                problems.append(
                    f"a call takes {ours * 1e6:,.1f} us of {clock} time against "
                    f"{theirs * 1e6:,.1f}: the speed ratio is {ratios[clock]:.3g}, below {least:g}"
                )
    if not (ratios or problems):
        problems.append("one node has only wall time, and the other only device time")
    return Comparison(
        task="performance",
        reference=reference.node,
        passed=not problems,
        message="; ".join(problems),
        standard=limits.label,
        is_inferred=limits.is_inferred,
        ratio=ratios.get("wall"),
        device_ratio=ratios.get("device"),
        limit=limits.wall,
    )


def compare_memory(limit: tuple[float, bool], tested: Run, reference: Run) -> Comparison:
    most, is_inferred = limit
    ours, theirs = tested.peak_bytes, reference.peak_bytes
    ratio, message = None, ""
    if ours is None or theirs is None:
        message = f"{(tested if ours is None else reference).node} has no figure for peak memory"
    else:
        ratio = ours / theirs if theirs else None if ours else 1
        if ratio is None or ratio > most:
            message = f"the peak is {ours:,} bytes against {theirs:,}, more than {most:g} times"
    return Comparison(
        task="memory",
        reference=reference.node,
        passed=not message,
        message=message,
        standard="mem",
        is_inferred=is_inferred,
        ratio=ratio,
        limit=most,
    )


def _options(job: Job) -> dict[str, float]:
    given = {spelled(key): value for key, value in job.standard_options.items()}
    return {key: threshold(key, given[key]) for key in COST_OPTIONS if key in given}


def _unusable(job: Job, run: Run) -> str:
    node = job.node(run.node)
    if run.timing is None or not (run.timing.wall or run.timing.device):
        return f"{run.node} has no timing"
    if node.runs and node.traits.has_device_time and not run.timing.device:
        return f"{run.node} has no device time"
    return "" if run.timing.is_stable else f"the timing of {run.node} is unstable"
