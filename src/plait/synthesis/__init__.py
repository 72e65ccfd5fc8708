"""Topologies of links and switches, the score of a schedule on one, and the best schedule for one.

All but `traffic` and `load_topology` need SciPy, from the synth extra.
"""

from plait.synthesis.bounds import Cut
from plait.synthesis.loading import load_topology
from plait.synthesis.scoring import LinkLoad, Score, score
from plait.synthesis.synthesizer import Synthesis, synthesize
from plait.synthesis.topology import Link, Topology
from plait.synthesis.traffic import Traffic, traffic

__all__ = [
    "Cut",
    "Link",
    "LinkLoad",
    "Score",
    "Synthesis",
    "Topology",
    "Traffic",
    "load_topology",
    "score",
    "synthesize",
    "traffic",
]
