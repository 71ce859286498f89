"""Whatever the pattern of gaps, the answer is that of the entries that were seen."""

import numpy as np
import pytest

from btd_ppl import fit_btd, simulate_btd

TRUTH = simulate_btd((14, 12, 8), (4, 3, 2), 20)
PADDING = ((3, 60), (0, 50), (2, 6))


@pytest.mark.parametrize("options", [{}, {"strategy": "paper", "max_terms": 4, "max_rank": 5}])
def test_padding_changes_no_figure(options):
    fit, padded = (
        fit_btd(x, **options) for x in (TRUTH.data, np.pad(TRUTH.data, PADDING, constant_values=np.nan))
    )
    inside = np.s_[3:17, :12, 2:10]
    assert padded.ranks == fit.ranks
    np.testing.assert_allclose(padded.noise_interval(), fit.noise_interval(), rtol=0.02)
    assert padded.noise_floor == pytest.approx(fit.noise_floor, rel=0.02)
    np.testing.assert_allclose(padded.std()[inside], fit.std(), rtol=0.1)


@pytest.mark.parametrize("strategy", ["auto", "paper"])
def test_the_cap_on_sweeps_holds_with_padding(strategy):
    fit = fit_btd(np.pad(TRUTH.data, PADDING, constant_values=np.nan), max_iter=1, strategy=strategy)
    assert len(fit.elbo_trace) <= 2 and fit.stop_reason == "max_iter"
