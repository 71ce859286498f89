"""The doubt that a remainder's own evidence cannot show.

Its covariance was learnt beside the chosen terms, so it has absorbed any that are missing, and the evidence under it
agrees with whatever was chosen. The path was not fitted under it, so it shows what the rivals were.
"""

from collections import defaultdict

from btd_ppl.core import tuning
from btd_ppl.core.evidence.structures import Ranks
from btd_ppl.path import FitPath

BY_EVIDENCE = (
    0.5  # of the chosen row's share; misfit of no Kronecker form, such as a ridge, misleads the evidence
)


def along_path(path: FitPath, by_evidence: dict[Ranks, float]) -> dict[Ranks, float]:
    """Each row's share of a clear plateau's length of noise levels, centred on the chosen row.

    If no row is finer than that one, the remainder has absorbed no term, and the evidence stands alone.
    """
    rows, own = path.plateaus, path.plateaus[path.chosen]
    if own is rows[-1]:
        return by_evidence
    length = max(own.from_db - own.to_db, tuning.PATH_STEP_DB)
    margin = max(tuning.CLEAR_PLATEAU_DB - length, 0) / 2
    shares = defaultdict[Ranks, float](
        float, {ranks: length * BY_EVIDENCE * p for ranks, p in by_evidence.items()}
    )
    shares[own.ranks] += length * (1 - BY_EVIDENCE)
    for row in rows:
        inside = min(row.from_db, own.from_db + margin) - max(row.to_db, own.to_db - margin)
        if row is not own and inside > 0:
            shares[row.ranks] += inside
    total = sum(shares.values())
    return {ranks: share / total for ranks, share in shares.items()}
