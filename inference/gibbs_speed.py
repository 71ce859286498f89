"""Effective samples a second of `run_gibbs`, against NumPyro's NUTS as it comes on `btd_model`.

python inference/gibbs_speed.py [--only TEXT] [--draws N] [--seed N]

Both run one chain in float64, from a draw of the closed-form fit. NUTS's time leaves out its compilation and warm-up.
The effective sample size is the smallest over a grid of each identified quantity. Times are CPU seconds.
"""

import argparse
import time

import jax
import numpy as np
import pandas as pd
from numpyro.infer import MCMC, NUTS, init_to_value

from btd_ppl import fit_btd, run_gibbs, simulate_btd
from btd_ppl.checks.entries import grid_entries, least_ess
from btd_ppl.checks.subject import subject_of

CASES = {
    "12×12×8, 10 dB": ((12, 12, 8), (3, 2), 10),
    "20×20×12, 20 dB": ((20, 20, 12), (4, 3, 2), 20),
    "30×30×30, 10 dB": ((30, 30, 30), (8, 6, 4, 5, 3), 10),
}


def markdown(table):
    rows = [[table.index.name, *table], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def least(posterior, subject):
    return min(least_ess(grid_entries(posterior.variables[name], 100)) for name in subject.quantities)


def plain_nuts(fit, draws, seed):
    """Its draws as one chain, their CPU seconds, and the leapfrog steps of each."""
    with jax.enable_x64(True):
        start = {name: x[0] for name, x in fit.draw(1, seed, mean_field=True).items()}
        kernel = NUTS(fit.model, init_strategy=init_to_value(values=start))
        mcmc = MCMC(kernel, num_warmup=draws, num_samples=1, progress_bar=False)
        mcmc.run(jax.random.key(seed))
        step = jax.jit(lambda state: kernel.sample(state, (), {}))
        states = [jax.block_until_ready(step(step(mcmc.last_state)))]
        began = time.process_time()
        for _ in range(draws):
            states.append(jax.block_until_ready(step(states[-1])))
        seconds = time.process_time() - began
    sites = {name: np.array([[state.z[name] for state in states[1:]]]) for name in ("A", "B", "C", "beta")}
    sites["beta"] = np.exp(sites["beta"])
    return sites, seconds, np.mean([state.num_steps for state in states])


def study(shape, ranks, snr_db, draws, seed):
    fit = fit_btd(simulate_btd(shape, ranks, snr_db, seed=seed).data, noise="gaussian")
    subject = subject_of(fit)
    sites, seconds, steps = plain_nuts(fit, draws, seed)
    theirs = least(subject.identify(sites), subject) / seconds
    began = time.process_time()
    tree = run_gibbs(fit, chains=1, draws=1000, warmup=100, max_thinning=1, seed=seed, progress=False)
    seconds = time.process_time() - began
    ours = least(tree["posterior"], subject) / seconds
    return {
        "NUTS's steps": f"{steps:.0f}",
        "NUTS": f"{theirs:.3g}",
        "Gibbs": f"{ours:.3g}",
        "Ratio": f"{ours / theirs:.0f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--draws", type=int, default=100, help="of NUTS, after as many of warm-up")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = {
        name: study(*case, options.draws, options.seed)
        for name, case in CASES.items()
        if options.only in name
    }
    print(markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis("Tensor")))


if __name__ == "__main__":
    main()
