"""The comparison of output strides, for a case with `same_strides`."""

from plait.testkit.results import Comparison
from plait.testkit.values import Outputs


def check_strides(comparison: Comparison, actual: Outputs, expected: Outputs) -> None:
    """Only strides that lead to an element count. PyTorch promises none for gradients."""
    for check in comparison.outputs:
        ours, theirs = actual[check.name], expected.get(check.name)
        if theirs is None or ours.shape != theirs.shape or "grad" in check.name:
            continue
        steps = zip(ours.shape, ours.stride(), theirs.stride(), strict=True)
        if ours.numel() and any(extent > 1 and a != b for extent, a, b in steps):
            problem = (
                f"the strides are {list(ours.stride())}, "
                f"but the reference's are {list(theirs.stride())}"
            )
            check.passed = comparison.passed = False
            check.message = "; ".join(filter(None, [check.message, problem]))
            problems = [comparison.message, f"{check.name}: {problem}"]
            comparison.message = "; ".join(filter(None, problems))
