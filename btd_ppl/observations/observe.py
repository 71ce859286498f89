"""From a three-way store to observations of unit RMS."""

import math

from btd_ppl.core import tuning
from btd_ppl.observations.dense import Dense
from btd_ppl.observations.store import Store, is_safe
from btd_ppl.observations.tensor import Tensor
from btd_ppl.observations.weighted import Weighted


def observe(store: Store, argument: str = "data") -> tuple[Dense, float]:
    """The observations and the RMS that they were divided by. Ordinary data takes a single pass."""
    store = store.cached(tuning.SMALL_TENSOR)
    data: Dense = Dense.of(Tensor(store))
    if not is_safe(data.energy):
        store, has_gaps = store.survey(argument)
        data = (Weighted.load if has_gaps else Dense.of)(Tensor(store))
    rms = math.sqrt(data.energy / data.count) or 1.0
    return data.divided(rms), store.scale * rms
