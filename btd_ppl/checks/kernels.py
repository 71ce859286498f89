"""Markov kernels that need no tuning, for the conditionals of a Gibbs sampler that have no closed form."""

from collections.abc import Callable

import numpy as np

# What conjugate gradients may leave of a reflection's squared residual. The log acceptance ratio has about this
# variance times four, so some nine reflections in ten are accepted.
LEFT_OVER = 0.04
MOST_STEPS = 100  # of conjugate gradients; a reflection that needs more is usually rejected


def standard_normal(like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of its shape and type. Both parts of a complex value have unit variance."""
    parts = rng.standard_normal(like.size * (1 + np.iscomplexobj(like)), like.real.dtype)
    return parts.view(like.dtype).reshape(like.shape)


def positive_normal(mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """N(mean, 1) truncated to positive values, by inversion. Far out in the tail it is exponential."""
    from scipy.special import log_ndtr, ndtri_exp

    excess, far = rng.exponential(size=mean.shape), -300.0
    return np.where(mean < far, -excess / np.minimum(mean, far), mean - ndtri_exp(log_ndtr(mean) - excess))


def slice_step(log_density: Callable[[float], float], width: float, rng: np.random.Generator) -> float:
    """A step from zero by slice sampling, with shrinkage from a bracket of this width (Neal, 2003)."""
    level, low = log_density(0.0) - rng.exponential(), -width * rng.random()
    high = low + width
    while not log_density(step := rng.uniform(low, high)) >= level:
        if high - low < 1e-15 * width:
            raise FloatingPointError("the sampler reached a point where the log density is not a number")
        low, high = (step, high) if step < 0 else (low, step)
    return step


def reflection(
    gradient: np.ndarray,
    curvature: Callable[[np.ndarray], np.ndarray],
    reaches: tuple[float, float],
    rng: np.random.Generator,
) -> np.ndarray:
    """A step from zero that keeps a normal density, known by its gradient there and by products with its precision.

    It draws an anchor from N(0, reach^2), and reflects the point through its mean given that anchor: one step of
    Hamiltonian Monte Carlo by the implicit midpoint rule. A direction of precision q gets the autocorrelation
    (1 - q reach^2) / (1 + q reach^2), so coordinates should be roughly white, and the reach is drawn from a range.
    Conjugate gradients find the mean, and a Metropolis test makes up for stopping them early, as in reversible-jump
    perturbation-optimisation.
    """
    reach = float(np.exp(rng.uniform(*np.log(reaches))))
    centre = reach * standard_normal(gradient, rng)
    direction = residual = gradient - curvature(centre)
    size = _dot(residual, residual)
    for _ in range(MOST_STEPS):
        if size * reach**2 < LEFT_OVER:
            break
        image = curvature(direction) + direction / reach**2
        length = size / _dot(direction, image)
        centre, residual = centre + length * direction, residual - length * image
        before, size = size, _dot(residual, residual)
        direction = residual + size / before * direction
    return 2 * centre * (2 * _dot(centre, residual) > -rng.exponential())


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.vdot(left, right).real)
