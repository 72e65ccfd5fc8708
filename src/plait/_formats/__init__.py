"""Readers that lower other tools' schedules to plans.

A reader also reports the faults that a plan cannot express; docs/checker/proofs.md lists them.
"""
