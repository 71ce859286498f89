"""What each heuristic earns: its problem's mean score with and without it, and the work without it over that with.

python inference/ablation.py [--seeds N] [WORD ...], where the words choose heuristics by name.
"""

import argparse

import numpy as np
from heuristics import HEURISTICS, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, default=30)
    arguments = parser.parse_args()
    print("| Heuristic | Score with | Without | Seeds better, worse | Work without | Best witnesses |")
    for name, heuristic in HEURISTICS.items():
        if any(word in name for word in arguments.words):
            seeds = range(arguments.seeds)
            (on, work), (off, more) = (measure(heuristic.problem, seeds, x) for x in ({}, heuristic.off))
            gains = (on - off).round(4)
            witnesses = [int(seed) for seed in np.argsort(-gains, stable=True)[:3] if gains[seed] > 0]
            cells = f"{on.mean():.4g}", f"{off.mean():.4g}", f"{(gains > 0).sum()}, {(gains < 0).sum()}"
            print("|", " | ".join([name, *cells, f"{more / work:.2f}", str(witnesses)]), "|", flush=True)


if __name__ == "__main__":
    main()
