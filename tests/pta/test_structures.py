"""The probabilities of PTA's ranks, and its evidence."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from structure_calibration import CASES, trial

from btd_ppl import fit_pta, simulate_pta

DATA = simulate_pta(20, (10, 8), (3, 2), 10).data
GAPPY = np.where(np.random.default_rng(0).random(DATA.shape) < 0.2, np.nan, DATA)
GAPPY[:, 2], GAPPY[:, :, 1] = np.nan, 3
KINDS = {
    "plain": DATA,
    "gaps": GAPPY,
    "levels": simulate_pta(40, (10, 8), (3, 2), 10, noise_ratios=(10, 1)).data,
    "noise": np.random.default_rng(0).standard_normal(DATA.shape),
    "constant": np.ones(DATA.shape),
}


@pytest.mark.parametrize("kind", KINDS)
def test_clear_ranks_lead_a_proper_list(kind):
    fit = fit_pta(KINDS[kind])
    chances = fit.structures()
    assert fit.ranks == ((0, 0) if kind in ("noise", "constant") else (3, 2))
    assert chances[fit.ranks] > 0.75 and np.isfinite(fit.log_evidence)
    assert (
        sum(chances.values()) == pytest.approx(1) and list(chances.values()) == sorted(chances.values())[::-1]
    )


@pytest.mark.parametrize("ranks", [(2, 2), (4, 2), (3, 3), (10, 8)])
def test_wrong_ranks_have_less_evidence_and_point_to_the_right_ones(ranks):
    wrong = fit_pta(DATA, ranks=ranks)
    assert wrong.log_evidence < fit_pta(DATA).log_evidence - 2 and wrong.structures()[3, 2] > 0.7


def test_evidence_is_in_the_datas_units_for_every_strategy():
    evidence = fit_pta(DATA).log_evidence
    for strategy in ("paper", "variational"):
        found = fit_pta(1e3 * DATA, strategy=strategy).log_evidence
        assert found == pytest.approx(evidence - DATA[1:].size * np.log(1e3), abs=0.1)


def test_evidence_is_the_average_likelihood_under_the_prior():
    """At ranks of one: uniform directions, a uniform size, and a log noise variance of density one."""
    rng, count = np.random.default_rng(0), 400_000
    y = 3 * np.einsum("n,i,j->nij", rng.standard_normal(12), [0.6, 0.8, 0], [0.8, 0.6]) + rng.standard_normal(
        (12, 3, 2)
    )
    u, v = (
        x / np.linalg.norm(x, axis=1, keepdims=True) for x in (rng.normal(size=(count, n)) for n in (3, 2))
    )
    along, total = (np.einsum("nij,mi,mj->mn", y, u, v, optimize=True) ** 2).sum(1), (y**2).sum()
    signal, noise = (2 * rng.random(count)) ** 2 * total / 12, np.exp(rng.uniform(-1, 1, count))
    deviance = (
        60 * np.log(noise) + (total - along) / noise + 12 * np.log(signal + noise) + along / (signal + noise)
    )
    expected = logsumexp(-deviance / 2) + np.log(2 * 2 / count) - 36 * np.log(2 * np.pi)
    assert fit_pta(y, ranks=1, center=False, noise="gaussian").log_evidence == pytest.approx(
        expected, abs=0.7
    )


def test_the_ranks_of_a_single_matrix_move_together():
    rng = np.random.default_rng(0)
    matrix = rng.normal(rng.standard_normal((30, 3)) @ rng.standard_normal((3, 20)), 0.3)
    assert fit_pta(matrix[None], ranks=2).structures()[3, 3] > 0.8


def test_the_picture_rings_the_next_rank_and_draws_without_the_data():
    fit = fit_pta(DATA)
    assert [ax.collections[0].get_offsets()[0, 0] for ax in fit.plot("criteria").axes] == [4, 3]
    bare = replace(fit, data=None)
    assert not bare.plot("criteria").axes[0].collections
    with pytest.raises(ValueError, match="with_data"):
        bare.structures()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["pta", "pta-vectors"])
def test_chances_are_calibrated_near_the_limit(case):
    rng = np.random.default_rng(1)
    stated, right, truth, *_ = np.transpose([trial(CASES[case], rng) for _ in range(60)])
    assert abs(stated.mean() - right.mean()) < 0.15 and np.mean((stated - right) ** 2) < 0.7 * right.var()
    assert np.mean(truth > 0.01) > 0.8
