"""The public measurements that the studies share. A folder holds the files, under the names used here."""

import numpy as np
from scipy.io import loadmat
from scipy.optimize import linear_sum_assignment

# The lowest RMSE among LRTC-TNN, LATC, BTMF, BGCP and BATF in transdim's notebooks, on its own masks.
PUBLISHED = {
    "hangzhou": {"rm30": 24.95, "rm70": 28.25, "rm90": 34.44, "nm30": 47.38, "nm70": 41.83, "bm30": 28.64},
    "birmingham": {"rm40": 18.19, "rm60": 25.90, "nm40": 69.53},
}


def chemistry(folder):
    """For each name, the samples along the first axis, their concentrations, and the options of the fit."""
    amino, flow = loadmat(folder / "claus.mat"), np.load(folder / "fia.npz")
    return {
        "Amino acids": (amino["X"], amino["y"], {}),
        "Flow injection, non-negative": (flow["X"], flow["conc"], {"nonnegative": True}),
        "Flow injection": (flow["X"], flow["conc"], {}),
    }


def traffic(folder, city, mask):
    """The values, with NaN for the zeros that mark gaps, and which of them to hide."""
    file = np.load(folder / f"{city}.npz")
    return np.where(file["X"], file["X"], np.nan), ~file[f"keep_{mask}"] & (file["X"] != 0)


def images(folder):
    """Each with nine entries in ten to hide."""
    rng = np.random.default_rng(0)
    files = np.load(folder / "images.npz")
    return {name: (image.astype(float), rng.random(image.shape) < 0.9) for name, image in files.items()}


def worst_correlation(amounts, C):
    """Between each analyte and the vector that is matched with it."""
    count = amounts.shape[1]
    alike = abs(np.corrcoef(amounts.T, C.T)[:count, count:])
    return alike[linear_sum_assignment(alike, maximize=True)].min() if C.shape[1] >= count else 0
