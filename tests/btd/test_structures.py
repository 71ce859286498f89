"""The probabilities of a fit's ranks, and its evidence."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import orth
from scipy.special import logsumexp
from structure_calibration import CASES, trial

from btd_ppl import Noise, fit_btd, load, simulate_btd
from btd_ppl.btd.result.evidence.overlap import Overlap
from btd_ppl.btd.result.evidence.plateau import along_path
from btd_ppl.btd.terms.term import Term
from btd_ppl.path import FitPath, Plateau

TRUTH = simulate_btd((14, 12, 8), (3, 2), 15)
DATA = TRUTH.data
GAPPY = np.where(np.random.default_rng(0).random(DATA.shape) < 0.3, np.nan, DATA)
GAPPY[2] = GAPPY[:, :, 1] = np.nan
POSITIVE = np.einsum("in,jn,kn->ijk", *(np.random.default_rng(0).random((n, 2)) ** 2 for n in DATA.shape))
KINDS = {
    "plain": (DATA, {}),
    "gaps": (GAPPY, {}),
    "complex": (simulate_btd((14, 12, 8), (3, 2), 15, complex_valued=True).data, {}),
    "noiseless": (TRUTH.signal, {}),
    "student": (DATA, {"noise": "slices+student"}),
    "sigma": (DATA, {"noise": Noise(sigma=TRUTH.noise_std)}),
    "limits": (DATA.clip(-2), {"noise": Noise(limits=(-2, np.inf))}),
    "remainder": (DATA, {"noise": "remainder"}),
    "counts": (np.random.default_rng(0).poisson(300 * POSITIVE + 0.0), {"noise": "poisson"}),
    "nonnegative": (np.random.default_rng(0).normal(POSITIVE, 0.003), {"nonnegative": True}),
    "noise": (DATA - TRUTH.signal, {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_clear_structure_leads_a_proper_list(kind):
    fit = fit_btd(KINDS[kind][0], **KINDS[kind][1])
    chances = fit.structures()
    assert sorted(fit.ranks) == {"noise": [], "counts": [1, 1], "nonnegative": [1, 1]}.get(kind, [2, 3])
    assert chances[fit.ranks] > 0.75 and np.isfinite(fit.log_evidence)
    assert (
        sum(chances.values()) == pytest.approx(1) and list(chances.values()) == sorted(chances.values())[::-1]
    )
    names = {tuple(sorted(ranks)) for ranks in chances}
    assert len(names) == len(chances) and (1, *sorted(fit.ranks)) in names


@pytest.mark.parametrize("ranks", [(2, 2), (4, 2), (3, 2, 1), (8, 8)])
def test_wrong_ranks_have_less_evidence_and_point_to_the_right_ones(ranks):
    wrong = fit_btd(DATA, ranks=ranks, noise="gaussian")
    assert wrong.log_evidence < fit_btd(DATA).log_evidence - 2
    assert wrong.structures()[3, 2] > 0.8 and wrong.structures()[wrong.ranks] < 0.1


def test_the_odds_of_a_weak_column_are_those_of_two_fits():
    rng = np.random.default_rng(2)
    a, b = (np.linalg.qr(rng.standard_normal((n, 3)))[0] for n in (14, 12))
    data = np.multiply.outer(a * [30, 20, 6] @ b.T, np.full(4, 0.5)) + rng.standard_normal((14, 12, 4))
    fewer, more = (fit_btd(data, ranks=[rank], noise="gaussian") for rank in (2, 3))
    for fit in (fewer, more):
        odds = 3 * fit.structures()[3,] / (2 * fit.structures()[2,])  # without the prior
        assert np.log(odds) == pytest.approx(more.log_evidence - fewer.log_evidence, abs=0.7)


def test_evidence_is_the_average_likelihood_under_the_prior():
    """For one column in known noise. The size has a uniform prior, and is drawn from near its posterior."""
    rng, count = np.random.default_rng(0), 400_000
    data = 12 * np.einsum("i,j,k", [0.6, 0.8, 0], [0, 0.6, 0.8], [0.8, 0.6]) + rng.standard_normal((3, 3, 2))
    units = (
        x / np.linalg.norm(x, axis=1, keepdims=True)
        for x in (rng.normal(size=(count, n)) for n in data.shape)
    )
    along = np.einsum("ijk,ni,nj,nk->n", data, *units)
    sizes = rng.normal(along)
    weights = np.where(
        sizes > 0, along**2 / 2 + np.log(2 * np.pi) / 2 - np.log(np.linalg.norm(data)), -np.inf
    )
    expected = logsumexp(weights) - np.log(count) - (data**2 + np.log(2 * np.pi)).sum() / 2
    fit = fit_btd(data, ranks=[1], noise=Noise(sigma=1.0))
    assert fit.log_evidence == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize("cosine", [0.3, 0.8, 0.99])
def test_overlap_is_the_determinant_of_the_tangent_spaces(cosine):
    rng, vectors = np.random.default_rng(0), np.array([[1, 0], [cosine, (1 - cosine**2) ** 0.5]])
    terms = [Term(rng.normal(0, 300, (16, L)), rng.normal(0, 1, (12, L)), c) for L, c in zip((3, 2), vectors)]
    spans = (orth(np.hstack([np.kron(A, np.eye(12)), np.kron(np.eye(16), B)])) for A, B, _ in terms)
    tangents = np.hstack([np.kron(span, c[:, None]) for span, c in zip(spans, vectors)])
    expected = -np.linalg.slogdet(tangents.T @ tangents)[1]
    assert Overlap.of(terms, (16, 12, 2)).log_volume == pytest.approx(expected, rel=0.05)


def test_a_rank_may_exceed_the_rows_that_were_seen():
    data = DATA[:3].copy()
    data[0] = np.nan
    assert (3, 3) in fit_btd(data, ranks=(3, 3), noise="gaussian").structures()


def test_evidence_is_in_the_datas_units_wherever_it_lies(tmp_path):
    import h5py

    fit = fit_btd(DATA)
    assert fit_btd(1e6 * DATA).log_evidence == pytest.approx(fit.log_evidence - DATA.size * np.log(1e6))
    assert fit_btd(DATA, noise="student").log_evidence == pytest.approx(fit.log_evidence, abs=1)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        stored = fit_btd(file.create_dataset("x", data=DATA.T), vector_mode=0)
        assert stored.log_evidence == pytest.approx(fit.log_evidence, abs=0.1)


def test_the_data_is_needed(tmp_path):
    fit = fit_btd(GAPPY, noise="student")
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="with_data"):
        loaded.structures()
    with pytest.raises(ValueError, match="not what was fitted"):
        loaded.with_data(2 * GAPPY).structures()
    assert loaded.with_data(GAPPY).structures()[3, 2] == pytest.approx(fit.structures()[3, 2], abs=0.01)


def test_the_picture_rings_the_first_singular_value_left_out():
    data = simulate_btd((14, 12, 8), (3,), 10).data
    fit = fit_btd(data)
    ring, _ = (each.get_offsets()[0, 1] for each in fit.plot("ranks").axes[0].collections)
    share = np.linalg.svdvals(data @ fit.C[:, 0])[3] / fit.noise_std / (11**0.5 + 9**0.5)
    assert ring / fit.noise_floor == pytest.approx(share, rel=0.15)
    assert not replace(fit, data=None).plot("ranks").axes[0].collections


@pytest.mark.parametrize(("to_db", "expected"), [(-20, 1), (-5, 1 / 3)])
def test_beside_a_remainder_only_a_clear_plateau_is_sure(to_db, expected):
    rows = [Plateau((1,), 10, 0, 0.5), Plateau((2,), 0, to_db, 0.9), Plateau((3,), to_db, -40, 0.99)]
    assert along_path(FitPath(rows, 1, None, sum, ""), {(2,): 1.0})[2,] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["random", "complex", "gaps"])
def test_chances_are_calibrated_near_the_limit(case):
    rng = np.random.default_rng(1)
    stated, right, truth, *_ = np.transpose([trial(CASES[case], rng) for _ in range(40)])
    assert abs(stated.mean() - right.mean()) < 0.15 and np.mean((stated - right) ** 2) < 0.7 * right.var()
    assert np.mean(truth > 0.01) > 0.8
