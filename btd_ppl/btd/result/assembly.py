"""From the end of a climb to the fields of a `BTDFit`."""

from typing import Any

import numpy as np

from btd_ppl.btd.options import Options
from btd_ppl.btd.result.estimate import canonical, estimate
from btd_ppl.btd.result.mean_field import MeanField
from btd_ppl.btd.result.unseen import doubtful_pixels
from btd_ppl.btd.solver.climbs import Climb
from btd_ppl.observations.dense import Dense


def fitted_fields(
    climb: Climb, data: Dense, options: Options, evidence: dict[str, float], may_clip: bool
) -> dict[str, Any]:
    """`evidence` is that of each noise model tried, which was without any remainder."""
    q = canonical(climb.state)
    evidence = {} if q.noise.remainder else evidence
    return {
        "posterior": MeanField.of(q, options.priors, data),
        "estimate": estimate(q, data, may_clip),
        "unseen": doubtful_pixels(q, data),
        "strategy": options.strategy,
        "elbo_trace": np.array(climb.trace),
        "stop_reason": climb.stop.value,
        "noise_models": tuple(evidence),
        "noise_evidence": np.array([score - evidence[q.noise.name] for score in evidence.values()]),
    }
