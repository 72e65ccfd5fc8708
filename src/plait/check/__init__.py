"""The prover: shows that a plan computes its collective in every interleaving, or why not."""

from plait.check.prover import check_plan, prove
from plait.check.report import Report
from plait.plan.finding import KINDS, Finding

__all__ = ["KINDS", "Finding", "Report", "check_plan", "prove"]
