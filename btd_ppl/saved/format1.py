"""Format 1 as format 2. Its records had no tags, and the layout of the solver that wrote them."""

import math

import numpy as np

from btd_ppl.core.records import Record, values


def upgraded(saved: Record) -> Record:
    """Fields that the two formats share pass through, and those that only format 1 has are never read."""
    parts = {"btd": _btd, "pta": _pta}.get(saved["tag"])
    return saved | parts(saved) if parts else saved


def _btd(saved: Record) -> Record:
    q, counts = saved["posterior"], saved["slice_counts"]
    parts = 2 if saved["estimate"]["C"].dtype.kind == "c" else 1
    noise = []
    if slices := q["slices"]:
        noise.append(
            {"tag": "slices", "weights": slices["mean"], "dof": slices["dof"], "sizes": parts * counts}
        )
    if entries := q["entries"]:
        noise.append({"tag": "student", "weights": entries["mean"], "dof": entries["dof"], "sizes": parts})
    posterior = {
        "tag": "mean-field",
        **values(saved, "priors slice_counts"),
        "seen_shape": tuple(len(saved["estimate"][name]) for name in "ABC"),  # as its error bars had it
        "undetected": 0.0,
        **values(q, "ranks s zeta beta"),
        **{name: q[name] | {"tag": "gaussian" if "cov" in q[name] else "nonnegative"} for name in "ABC"},
        "noise": tuple(noise),
    }
    # Which gaps were dead fibres was not saved, and None leaves that to be read from the data.
    whole = counts.sum() == math.prod(axis["size"] for axis in saved["labels"]["axes"])
    return {
        "posterior": posterior,
        "dead": () if whole else None,
        "fingerprint": None,
        "asked": "",
        "close": None,
    }


def _pta(saved: Record) -> Record:
    even = {
        "logs": tuple(np.zeros(len(rows)) for rows in saved["rows"]),
        "spreads": (0.0,) * len(saved["rows"]),
    }
    added = {"levels": even, "tilts": (), "padded_axes": (), "fingerprint": None}
    if (q := saved["posterior"]) is None:
        return added
    moments = {"means": q["loadings"], "covariances": q["covariances"], "energies": q["strengths"]}
    return added | {"posterior": {"tag": "mean-field", **moments, "noise_variance": q["noise"]}}
