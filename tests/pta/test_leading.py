"""The path against a search of all ranks, and the leading ranks against the truth."""

import math
from dataclasses import replace
from functools import cache, reduce
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pytest
from dense_pta import weak_beside_strong, with_gaps
from tensorly.tenalg import multi_mode_dot

from btd_ppl import fit_pta, load, simulate_pta
from btd_ppl.observations import samples_passes


@cache
def fluorescence():
    """Three fluorophores, and a faint ridge of scatter that is not low rank."""
    rng, x, y = np.random.default_rng(0), np.linspace(0, 1, 40)[:, None], np.linspace(0, 1, 30)
    peaks = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / 0.03) for a, b in ((0.2, 0.5), (0.5, 0.8), (0.8, 0.2))]
    shapes = [*peaks, 0.02 * np.exp(-((x - y) ** 2) / 0.002)]
    return np.tensordot(rng.random((12, 4)), shapes, 1) + 3e-4 * rng.standard_normal((12, 40, 30))


@cache
def fading():
    """Images of uneven contrast, whose spectrum falls as a power of the frequency."""
    rng = np.random.default_rng(0)
    bases = [
        np.linalg.qr(rng.standard_normal((size, size)))[0] / np.arange(1, size + 1) ** 0.7
        for size in (16, 14)
    ]
    return rng.lognormal(0, 0.4, (150, 1, 1)) * (bases[0] @ rng.standard_normal((150, 16, 14)) @ bases[1].T)


@pytest.mark.parametrize(
    "data",
    [
        simulate_pta(20, (20, 15, 10), (5, 4, 3), -10).data,
        simulate_pta(30, (12, 12), (10, 10), 15).data,
        with_gaps(simulate_pta(30, (12, 12), (8, 8), 30).data, 0.3),
        simulate_pta(30, (12, 10), (6, 5), 10, noise_ratios=(30, 10)).data,
        simulate_pta(300, (20,), (8,), 0).data,
        simulate_pta(1, (30, 30), (5, 5), 30).data,
        simulate_pta(10, (8, 7), (3, 2)).signal,
    ],
    ids=["faint", "no gap", "gaps", "uneven", "vectors", "one sample", "noiseless"],
)
def test_on_data_from_the_model_every_dimension_leads(data):
    fit = fit_pta(data)
    path = fit.path()
    assert all(fit.ranks) and fit.leading_ranks == fit.ranks and path[path.chosen] is fit
    assert "leading ranks" not in fit.summary()


@pytest.mark.parametrize("tails", [0, 1])
def test_weak_components_lead_beside_one_far_stronger(tails):
    data = weak_beside_strong(30, (12, 10), 80, seed=0)
    assert fit_pta(data + tails * np.random.default_rng(0).standard_t(3, data.shape)).leading_ranks == (3, 3)


@pytest.mark.parametrize(("hidden", "unit"), [(0, 1), (0, 1e-150), (0.1, 1)])
def test_misfit_does_not_lead(hidden, unit):
    fit = fit_pta(with_gaps(unit * fluorescence(), hidden), max_ranks=8)
    assert min(fit.ranks) > 5 and fit.leading_ranks == (3, 3)
    assert "leading ranks (3, 3): 9 dimensions" in fit.summary()


def test_a_fading_spectrum_is_cut_where_noise_would_be_half_the_variance():
    fit = fit_pta(fading())
    chosen = fit.path().table.query("chosen").iloc[0]
    assert chosen.ranks == fit.leading_ranks and chosen.to_db < 10 * math.log10(0.5) < chosen.from_db
    assert math.prod(chosen.ranks) < math.prod(fit.ranks) / 4 and chosen.explained_variance > 0.6
    assert f"BIC {tuple(int(curve.argmin()) + 1 for curve in fit.bic_curves)}" in fit.summary()
    assert fit_pta(fading().transpose(0, 2, 1)).leading_ranks == fit.leading_ranks[::-1]


def test_each_row_has_the_least_cp_of_all_ranks_over_its_range():
    data = simulate_pta(12, (7, 6, 5), (4, 4, 3), 20).data
    fit, centred = fit_pta(data), data - data.mean(0)
    inside = multi_mode_dot(centred, [W @ np.linalg.pinv(W) for W in fit.loadings], [1, 2, 3])
    bases = [np.linalg.svd(np.moveaxis(inside, d, 0).reshape(data.shape[d], -1))[0] for d in (1, 2, 3)]
    errors, counts = {}, {}
    for ranks in product(*(range(1, rank + 1) for rank in fit.ranks)):
        Q = reduce(np.kron, [U[:, :rank] for U, rank in zip(bases, ranks)])
        errors[ranks] = np.sum((centred.reshape(12, -1) @ (np.eye(len(Q)) - Q @ Q.T)) ** 2)
        counts[ranks] = 11 * Q.shape[1] + sum(r * (size - r) for r, size in zip(ranks, (7, 6, 5)))
    table, variance = fit.path().table, data.var(0, ddof=1).mean()
    assert len(table) > 4 and list(table.from_db[1:]) == list(table.to_db[:-1])
    for row in table.itertuples():
        assert row.explained_variance == pytest.approx(1 - errors[row.ranks] / np.sum(centred**2))
        for level in (row.from_db - 1e-4, row.to_db + 1e-4):
            noise = variance * 10 ** (level / 10)
            assert min(errors, key=lambda ranks: errors[ranks] + 2 * noise * counts[ranks]) == row.ranks


@pytest.mark.parametrize("strategy", ["auto", "paper", "variational"])
def test_a_row_is_a_whole_fit_with_the_same_options(strategy):
    path = fit_pta(fluorescence(), strategy=strategy, center=False).path()
    fit, row = path[path.chosen], path.table.iloc[path.chosen]
    assert (fit.ranks, fit.strategy, fit.center) == ((3, 3), strategy, False)
    assert fit.explained_variance == pytest.approx(row.explained_variance, abs=1e-4)


def test_pure_noise_has_one_empty_row():
    fit = fit_pta(np.random.default_rng(0).standard_normal((20, 8, 7)))
    assert fit.leading_ranks == (0, 0) and list(fit.path().table.ranks) == [(0, 0)]


def test_the_data_is_read_only_when_asked_and_once(monkeypatch):
    calls, original = [], samples_passes.scatter_within
    monkeypatch.setattr(samples_passes, "scatter_within", lambda *x: calls.append(x[2]) or original(*x))
    fit = fit_pta(fading())
    assert calls == []
    assert fit.leading_ranks and fit.summary() and fit.path() and calls == [0, 1]


def test_a_saved_result_keeps_its_path_but_needs_data_to_fit_a_row(tmp_path):
    fit = fit_pta(fluorescence())
    fit.save(tmp_path / "a.nc")
    load(tmp_path / "a.nc").save(tmp_path / "b.nc")
    loaded = load(tmp_path / "b.nc")
    assert loaded.path().table.equals(fit.path().table) and loaded.summary() == fit.summary()
    with pytest.raises(ValueError, match="with_data"):
        loaded.path()[0]
    assert loaded.with_data(fluorescence()).path()[0].ranks == fit.path().table.ranks[0]


@pytest.mark.parametrize("name", ["pta", "pta-empty", "pta-gaps", "pta-padded", "pta-variational"])
def test_files_of_format_1_have_leading_ranks(name):
    loaded = load(Path(__file__).parents[1] / f"io/saved/format1/{name}.nc")
    assert loaded.leading_ranks == loaded.ranks


def test_without_the_data_the_loadings_give_a_rough_answer_and_say_so(tmp_path):
    fit, changed = fit_pta(fading()), fit_pta(data := fading().copy())
    data[0] = 0
    with h5py.File(tmp_path / "x.h5", "w") as file:
        closed = fit_pta(file.create_dataset("x", data=fading()))
    for rough in (replace(fit, data=None), changed, closed):
        assert "loadings alone" in rough.summary() and "loadings alone" not in fit.summary()
        np.testing.assert_allclose(rough.leading_ranks, fit.leading_ranks, atol=1)
    changed.save(tmp_path / "a.nc")
    assert load(tmp_path / "a.nc", fading()).summary() == fit.summary()
    with pytest.raises(ValueError, match="changed since"):
        changed.path()[0]
