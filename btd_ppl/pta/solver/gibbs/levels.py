"""The draw of a mode's log noise levels, which have no conjugate prior."""

import numpy as np

from btd_ppl.pta.solver.gibbs.gauge import random_pairs

ROUNDS = 12  # of pairwise steps, after which a level has all but forgotten where it was
STEP = 2.4  # sds of the conditional: the best length for a random walk in one dimension


def level_changes(
    logs: np.ndarray, squares: np.ndarray, counts: np.ndarray, spread: float, rng: np.random.Generator
) -> np.ndarray:
    """Each row scales `counts` normal numbers, with these standardised `squares` under the present `logs`.

    Metropolis steps raise one row and lower another alike, which keeps the sum at zero.
    """

    def log_density(change: np.ndarray) -> np.ndarray:
        return -(counts * change + squares * np.exp(-change) + ((logs + change) / spread) ** 2) / 2

    changes, information = np.zeros(len(logs)), counts / 2 + spread**-2
    for _ in range(ROUNDS):
        up, down = random_pairs(len(logs), rng)
        steps = np.zeros(len(logs))
        steps[up] = rng.normal(0, STEP / np.sqrt(information[up] + information[down]))
        steps[down] = -steps[up]
        gains = log_density(changes + steps) - log_density(changes)
        taken = gains[up] + gains[down] > -rng.exponential(size=len(up))
        moved = np.append(up[taken], down[taken])
        changes[moved] += steps[moved]
    return changes
