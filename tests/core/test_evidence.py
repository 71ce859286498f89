"""The evidence for a matrix's rank, against sampling from the prior."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from btd_ppl.core.evidence import spectra
from btd_ppl.core.evidence.matrix import log_evidences
from btd_ppl.core.evidence.spherical import spike
from btd_ppl.core.evidence.structures import combined, normalised


def normal(rng, shape, parts):
    values = rng.standard_normal((*shape[:-1], parts * shape[-1])) / parts**0.5
    return values.view(complex) if parts == 2 else values


def frames(rng, shape, parts):
    """Uniform orthonormal columns."""
    Q, R = np.linalg.qr(normal(rng, shape, parts))
    return Q * np.sign(R.diagonal(0, -2, -1).real)[..., None, :]


def overlaps(Y, shapes, rng, parts):
    """The real inner products of Y with matrices of these singular values, in uniform directions."""
    U, V = (frames(rng, (len(shapes), size, shapes.shape[1]), parts) for size in Y.shape)
    return (shapes * (U.conj() * (Y @ V)).sum(1)).sum(1).real


@pytest.mark.parametrize("parts", [1, 2])
def test_the_spherical_integral_is_the_average_over_directions(parts):
    rng = np.random.default_rng(0)
    Y = normal(rng, (6, 4), parts) + np.diag([2.5, 0, 0, 0, 0, 0])[:, :4]
    values, along = np.linalg.svdvals(Y), overlaps(Y, np.ones((50_000, 1)), rng, parts)
    grid, log_likelihood = spike(values, 6, parts)
    for d in (0.5, 1.5, 2.5):
        expected = logsumexp(parts * (d * along - d**2 / 2)) - np.log(len(along))
        assert np.interp(d, grid, log_likelihood) + parts * values[0] ** 2 / 2 == pytest.approx(
            expected, abs=0.2
        )


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("rank", [2, 3])
def test_the_prior_on_spectra_is_flat_in_their_energy(rank, parts):
    """Ordered points, uniform in a cube, whose energy is under one."""
    d = -np.sort(-np.random.default_rng(0).random((100_000, rank)), 1)
    repulsion = sum(np.log(d[:, i] ** 2 - d[:, j] ** 2) for i, j in itertools.combinations(range(rank), 2))
    density = np.exp(spectra.log_prior(d, repulsion, (9, 6), parts)) * ((d**2).sum(1) < 1)
    assert density.mean() / np.prod(range(1, rank + 1)) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("parts", "planted"), [(1, 0), (1, 3), (2, 1.5)])
def test_evidence_is_the_average_likelihood_under_the_prior(parts, planted, monkeypatch):
    monkeypatch.setattr(spectra, "WEIGHTS", (0.5, 1e-9, 0.5))
    rng, count, most = np.random.default_rng(0), 40_000, 60
    Y = normal(rng, (7, 5), parts) + np.diag([planted, planted, 0, 0, 0, 0, 0])[:, :5]
    values = np.linalg.svdvals(Y)
    found = log_evidences(values, 7, range(1, 4), parts) + parts * (values**2).sum() / 2
    for rank in (1, 2, 3):
        products = normal(rng, (count // 2, 7, rank), parts) @ normal(rng, (count // 2, rank, 5), parts)
        shapes = np.vstack([np.linalg.svdvals(products)[:, :rank], rng.random((count // 2, rank)).cumprod(1)])
        along = overlaps(Y, shapes / np.linalg.norm(shapes, axis=1, keepdims=True), rng, parts)
        energies = rng.uniform(0, most, (30, count))
        expected = logsumexp(parts * (energies**0.5 * along - energies / 2)) + np.log(most / energies.size)
        assert found[rank - 1] == pytest.approx(expected, abs=0.5)


def test_combinations_of_one_name_add():
    tables = [dict(enumerate(row)) for row in np.random.default_rng(0).normal(size=(3, 4))]
    expected = {}
    for ranks in itertools.product(range(4), repeat=3):
        name = tuple(sorted(ranks))
        expected[name] = expected.get(name, 0) + np.exp(sum(map(dict.get, tables, ranks)))
    found = normalised(combined(tables, (1, 1, 1), lambda ranks: tuple(sorted(ranks))))
    assert found == pytest.approx({name: each / sum(expected.values()) for name, each in expected.items()})
