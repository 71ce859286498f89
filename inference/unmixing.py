"""`unmix` on real and simulated scenes, beside NMF, non-negative CP and its own rule on raw pixels.

python inference/unmixing.py --data DIR [STUDY...]     DIR holds Samson.mat, Jasper.mat and muufl.npz
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from tensorly.decomposition import non_negative_parafac_hals

from btd_ppl import simulate_scene, unmix
from btd_ppl.separation.amounts import nonnegative_amounts
from btd_ppl.separation.cone import Cloud
from btd_ppl.separation.counting import find_materials
from btd_ppl.simulate.scores import match_columns
from btd_ppl.simulate.separation import add_noise


def real_scenes(folder):
    """Name, cube, reference spectra (K, R) and reference abundances (R, I, J)."""
    for name in ("Samson", "Jasper"):
        file = loadmat(folder / f"{name}.mat")
        side = file["cols"].item()
        yield (
            name,
            file["Y"].T.reshape(side, side, -1, order="F"),
            file["GT"].T,
            file["S_GT"].transpose(2, 0, 1),
        )
    file = np.load(folder / "muufl.npz")  # it has no abundances, so each pixel goes to the nearest reference
    nearest = np.linalg.norm(file["X"][..., None] - file["reference"], axis=2).argmin(2)
    yield "MUUFL", file["X"], file["reference"], np.eye(5)[nearest].transpose(2, 0, 1)


# Each method returns spectra (K, R) and amounts (R, I, J), in any scale.
def ours(cube, count):
    found = unmix(cube, count)
    return found.endmembers, found.abundances


def rule_on_raw_pixels(cube, count):
    pixels, bands = cube.reshape(-1, cube.shape[2]).astype(float), np.eye(cube.shape[2])
    cloud = Cloud.of(pixels, bands, error=0)
    spectra = np.maximum(
        find_materials(cloud, count, np.inf, np.random.default_rng(0)).edges @ cloud.basis.T, 0
    )
    return spectra.T, nonnegative_amounts(pixels, bands, spectra).T.reshape(count, *cube.shape[:2])


def nmf(cube, count):
    model = NMF(count, init="nndsvda", max_iter=1000, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        amounts = model.fit_transform(np.maximum(cube, 0).reshape(-1, cube.shape[2]) / cube.max())
    return model.components_.T, amounts.T.reshape(count, *cube.shape[:2])


def nonnegative_cp(cube, count):
    _, (rows, columns, spectra) = non_negative_parafac_hals(cube / cube.max(), count, random_state=0)
    return spectra, np.einsum("ir,jr->rij", rows, columns)


def score(method, cube, spectra, abundances):
    """Abundances depend on the length of each spectrum, so every method's are first given the reference's."""
    start = time.process_time()
    found, amounts = method(cube, spectra.shape[1])
    seconds = time.process_time() - start
    partners, cosines = match_columns(spectra, found)
    lengths = np.linalg.norm(found[:, partners], axis=0) / np.linalg.norm(spectra, axis=0)
    amounts = amounts[partners] * lengths[:, None, None]
    shares = amounts / np.maximum(amounts.sum(0), 1e-300)
    rmse = np.sqrt(np.mean((shares - abundances) ** 2))
    return {"angle": np.arccos(cosines).mean(), "abundance RMSE": rmse, "CPU s": seconds}


def coverage(found, spectra):
    """The share of reference values inside the 95% bands, at the found lengths."""
    partners, _ = match_columns(spectra, found.endmembers)
    mean, std = found.endmembers[:, partners], found.endmember_std[:, partners]
    scaled = spectra * np.linalg.norm(mean, axis=0) / np.linalg.norm(spectra, axis=0)
    return np.mean(abs(scaled - mean) <= 1.96 * std)


def peers(options):
    methods = {"unmix": ours, "rule on raw pixels": rule_on_raw_pixels, "NMF": nmf, "CP": nonnegative_cp}
    for (name, *scene), (label, method) in product(real_scenes(options.data), methods.items()):
        yield (name, label), score(method, *scene)


def noise(options):
    for (name, cube, *truth), snr, draw in product(real_scenes(options.data), (20, 10), range(options.draws)):
        if (name, snr) == ("MUUFL", 10):  # fewer than five spectra are left above the noise
            continue
        noisy = add_noise(cube, snr, np.random.default_rng(draw))
        yield (name, f"{snr} dB", "unmix"), score(ours, noisy, *truth)
        yield (name, f"{snr} dB", "rule on raw pixels"), score(rule_on_raw_pixels, noisy, *truth)


def crops(options):
    """Random crops with sides from 60, where each material is either absent or nearly pure in 10 pixels."""
    rng = np.random.default_rng(options.seed)
    for (name, cube, spectra, abundances), draw in product(
        real_scenes(options.data), range(2 * options.draws)
    ):
        while True:
            sides = rng.integers(60, 90, 2)
            box = tuple(map(slice, starts := rng.integers(cube.shape[:2] - sides + 1), starts + sides))
            maps = abundances[:, *box]
            present = (maps > 0.8).sum((1, 2)) >= 10
            if (maps[~present] > 0.5).sum() < 10:
                break
        row = {"materials": present.sum(), "counted": unmix(cube[box]).n_terms}
        yield (name, draw), row | score(ours, cube[box], spectra[:, present], maps[present])


def rare(options):
    """A patch of 3 x 4 pixels of a foreign spectrum, at the scene's mean brightness."""
    rng = np.random.default_rng(options.seed)
    for (name, cube, spectra, _), draw in product(real_scenes(options.data), range(options.draws)):
        foreign = simulate_scene((2, 2, len(spectra)), 1, seed=rng).endmembers
        i, j = rng.integers(80, size=2)
        planted = cube.astype(float)
        planted[i : i + 3, j : j + 4] = (
            add_noise(np.tile(foreign.T, (3, 4, 1)), 30, rng) * cube.mean() / foreign.mean()
        )
        found = unmix(planted)
        angle = np.arccos(match_columns(foreign, found.endmembers)[1][0])
        yield (name, draw), {"materials": spectra.shape[1] + 1, "counted": found.n_terms, "angle": angle}


def counts(options):
    for (name, cube, spectra, _), snr in product(real_scenes(options.data), (np.inf, 20)):
        start = time.process_time()
        found = unmix(add_noise(cube, snr, np.random.default_rng(0)))
        row = {"materials": spectra.shape[1], "counted": found.n_terms, "CPU s": time.process_time() - start}
        if found.n_terms == spectra.shape[1]:
            row["spectrum coverage"] = coverage(found, spectra)
        yield (name, f"{snr} dB"), row


def simulated(options):
    for pure, snr, count, draw in product((True, False), (30, 20), range(3, 9), range(options.draws)):
        scene = simulate_scene(n_terms=count, snr_db=snr, pure_pixels=pure, seed=100 * count + draw)
        found = unmix(scene.data)
        row = {"count right": float(found.n_terms == count)}
        if found.n_terms != count:
            print(f"  pure pixels {pure}, {snr} dB: counted {found.n_terms} of {count}")
            found = unmix(scene.data, count)
        partners, cosines = match_columns(scene.endmembers, found.endmembers)
        error = found.abundances[partners] - scene.abundances
        row |= {
            "angle": np.arccos(cosines).mean(),
            "abundance RMSE": np.sqrt(np.mean(error**2)),
            "spectrum coverage": coverage(found, scene.endmembers),
            "abundance coverage": np.mean(abs(error) <= 1.96 * found.abundance_std[partners]),
        }
        yield ("pure pixels" if pure else "none above 75%", f"{snr} dB"), row


def main():
    studies = {study.__name__: study for study in (peers, noise, crops, rare, counts, simulated)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(studies)}; by default all")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="of the crops and the patches")
    options = parser.parse_args()
    if not set(options.studies) <= set(studies):
        parser.error(f"studies must be among {', '.join(studies)}")
    if not options.data and options.studies != ["simulated"]:
        parser.error("every study but 'simulated' needs --data")
    for name in options.studies or studies:
        keys, rows = zip(*studies[name](options))
        table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys))
        print(
            name,
            table.groupby(level=list(range(len(keys[0]))), sort=False).mean().round(4).to_string(),
            sep="\n",
        )


if __name__ == "__main__":
    main()
