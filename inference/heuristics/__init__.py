"""Every heuristic of the solvers: how to switch it off, and a kind of problem on which it earns its place.

A problem takes a seed, runs a fit and returns a score, the higher the better. `ablation.py` measures each
heuristic on many seeds, and the tests on its `witnesses`.
"""

from heuristics import btd, pta, remainder, unmixing
from heuristics.harness import measure as measure

HEURISTICS = btd.HEURISTICS | remainder.HEURISTICS | pta.HEURISTICS | unmixing.HEURISTICS
