"""Fits give the answers on record, to a small share of the noise."""

import numpy as np
import pytest
from released.golden import FITS, RECORD, answer


@pytest.mark.parametrize("name", FITS)
def test_the_answer_is_the_one_on_record(name):
    now = answer(FITS[name]())
    with np.load(RECORD) as record:
        then = {key: record[f"{name}: {key}"] for key in now}
    assert now["structure"] == then["structure"]
    assert now["noise_std"] == pytest.approx(then["noise_std"], rel=2e-3)
    np.testing.assert_allclose(now["signal"], then["signal"], atol=0.02 * then["noise_std"])
    np.testing.assert_allclose(now.get("width", 0), then.get("width", 0), rtol=0.02)
