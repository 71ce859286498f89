"""NumPyro's NUTS kernel on a whitened target, with the chains in parallel threads."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import HMCState, hmc

from btd_ppl.checks.subject import Arrays
from btd_ppl.checks.target import Target
from btd_ppl.core.arguments import share, whole_number
from btd_ppl.core.progress import tick

BATCH = 20  # draws between looks at the progress line and the keyboard
WARMUP_DEPTH = 5
HALF_TURN = (3.6, 4.4)  # trajectory lengths at which a standard normal has clearly turned back


@dataclass(frozen=True)
class Sampling:
    """Chains that mix slowly or diverge run up to `max_thinning` times longer, and still keep `draws` each."""

    chains: int = 4
    draws: int = 1000
    warmup: int = 200
    target_accept: float = 0.85
    max_tree_depth: int = 8
    max_thinning: int = 16

    def __post_init__(self) -> None:
        for name in ("chains", "warmup", "max_tree_depth", "max_thinning"):
            whole_number(name, getattr(self, name))
        whole_number("draws", self.draws, least=4)
        share("target_accept", self.target_accept)


class Chains:
    """Chains that have warmed up, and can be run on."""

    def __init__(self, target: Target, settings: Sampling, seed: int) -> None:
        initialise, kernel = hmc(target.potential, algo="NUTS")
        self._states = [
            initialise(
                target.evaluate(rng.normal(0, 0.7, target.size)),
                settings.warmup,
                step_size=0.1,
                adapt_mass_matrix=False,  # the target is white, and heavy-tailed gauges would mislead it
                target_accept_prob=settings.target_accept,
                max_tree_depth=(min(WARMUP_DEPTH, settings.max_tree_depth), settings.max_tree_depth),
                rng_key=jax.random.key(rng.integers(2**31)),
            )
            for rng in np.random.default_rng(seed).spawn(settings.chains)
        ]
        self._batch = jax.jit(partial(_batch, kernel))
        self._batch(self._states[0], 0, 1)  # compile here, not once in each thread
        self.run(settings.warmup, 1, "warm-up")
        self.scale_step(1)

    def scale_step(self, factor: float) -> None:
        """Give every chain one step size, at most `factor` times their median."""
        size = _turning_step(factor * float(np.median([s.adapt_state.step_size for s in self._states])))
        self._states = [s._replace(adapt_state=s.adapt_state._replace(step_size=size)) for s in self._states]

    def run(self, draws: int, thinning: int, phase: str) -> Arrays:
        """Points and statistics by chain and draw, from every `thinning`th transition."""

        def advance(state: HMCState, count: int) -> tuple[HMCState, Arrays]:
            with jax.enable_x64(True):  # the setting belongs to a thread
                state, records = self._batch(state, count, thinning)
                return state, {name: np.asarray(values)[:count] for name, values in records.items()}

        batches, size = [], max(1, BATCH // thinning)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for done in range(0, draws, size):
                count = min(size, draws - done)
                self._states[:], records = zip(*pool.map(partial(advance, count=count), self._states))
                batches.append({name: np.stack([chain[name] for chain in records]) for name in records[0]})
                for _ in range(count):
                    tick(f"{phase}: {done + count} of {draws}")
        return {name: np.concatenate([batch[name] for batch in batches], axis=1) for name in batches[0]}


def _batch(
    kernel: Callable[..., HMCState], state: HMCState, count: int, thinning: int
) -> tuple[HMCState, Arrays]:
    """Up to BATCH draws. Both counts are traced, so that one compilation serves every phase."""

    def transition(step: jax.Array, carry: tuple[HMCState, Arrays]) -> tuple[HMCState, Arrays]:
        state = kernel(carry[0])
        return state, jax.tree.map(
            lambda kept, new: kept.at[step // thinning].set(new), carry[1], _record(state)
        )

    records = jax.tree.map(lambda value: jnp.zeros((BATCH, *value.shape), value.dtype), _record(state))
    return jax.lax.fori_loop(0, count * thinning, transition, (state, records))


def _record(state: HMCState) -> Arrays:
    return {
        "point": state.z,
        "diverging": state.diverging,
        "energy": state.energy,
        "lp": -state.potential_energy,
        "n_steps": state.num_steps,
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
    }


def _turning_step(size: float) -> np.float64:
    """The largest step up to `size` with which some tree ends just past half a turn.

    NUTS looks for a U-turn only when its tree doubles. On a white target, a tree that ends near a whole turn
    hides the U-turn, and so does every later one: that can cost ten times the steps.
    """
    depth = math.ceil(math.log2(HALF_TURN[0] / size + 1))
    return np.float64(min(size, HALF_TURN[1] / (2**depth - 1)))
