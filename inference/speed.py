"""Time and peak memory of every public feature, from Python and from the command line.

python inference/speed.py [WORD ...] runs the rows whose names hold any of the words.

Each row runs in a process of its own. "Cold" is the first call, with the imports that it triggers, and "warm" the best
of up to three more. Memory is NumPy's and Python's peak beyond the input, or a command's peak resident size.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import synthetic as make

import btd_ppl

SIZES = {"small": ((30, 30, 30), (8, 6, 4, 5, 3)), "large": ((150, 150, 100), (12, 8, 6, 4))}
HUGE = (300, 300, 200), (20, 16, 12, 8, 6, 4)
RNG = np.random.default_rng(0)


def pines(snr_db=np.inf):
    from tensorly.datasets import load_indian_pines

    scene = np.asarray(load_indian_pines().tensor, float)
    return scene + np.sqrt(np.mean(scene**2)) / 10 ** (snr_db / 20) * RNG.standard_normal(scene.shape)


def fitting(data, **options):
    return partial(btd_ppl.fit_btd, data, **options)


def using_a_fit(size, use):
    fit = btd_ppl.fit_btd(make.plain(RNG, *size).data)
    return lambda: use(replace(fit, posterior=replace(fit.posterior)))  # copies, so that nothing stays cached


def save_and_load(fit):
    fit.save("fit.nc", overwrite=True)
    return btd_ppl.load("fit.nc")


def sized_rows(size):
    plain = partial(make.plain, RNG, *size)
    return {
        "fit_btd": lambda: fitting(plain().data),
        "fit_btd, paper": lambda: fitting(plain().data, strategy="paper", max_rank=max(10, *size[1])),
        "fit_btd, half missing": lambda: fitting(make.gaps(plain(), RNG).data),
        "fit_btd, uneven slices": lambda: fitting(make.uneven(plain(), RNG).data),
        "fit_btd, outliers": lambda: fitting(make.spikes(plain(), RNG).data),
        "fit_btd, complex": lambda: fitting(make.complex_valued(RNG, *size).data),
        "fit_btd, non-negative": lambda: fitting(make.sparse_nonnegative(RNG, *size).data, nonnegative=True),
        "check_held_out": lambda: partial(btd_ppl.check_held_out, plain().data),
        "interval": lambda: using_a_fit(size, lambda fit: fit.interval()),
        "term_intervals": lambda: using_a_fit(size, lambda fit: fit.term_intervals()),
        "transform": lambda: using_a_fit(size, lambda fit: fit.transform(fit.data)),
        "to_arviz": lambda: using_a_fit(size, lambda fit: fit.to_arviz()),
        "save and load": lambda: using_a_fit(size, save_and_load),
        "plot": lambda: using_a_fit(size, lambda fit: fit.plot().savefig("fit.png")),
    }


def samples(n, shape, ranks):
    return btd_ppl.simulate_pta(n, shape, ranks, 5).data


PYTHON = {
    f"{name} ({label})": row for label, size in SIZES.items() for name, row in sized_rows(size).items()
} | {
    "fit_btd, 300x300x200": lambda: fitting(make.plain(RNG, *HUGE).data),
    "fit_btd, 300x300x200, float32": lambda: fitting(make.plain(RNG, *HUGE).data.astype(np.float32)),
    "fit_btd, 20000x12x20": lambda: fitting(make.plain(RNG, (20_000, 12, 20), (4, 3, 2)).data),
    "fit_btd, 12x12x30000": lambda: fitting(make.plain(RNG, (12, 12, 30_000), (4, 3, 2)).data),
    "fit_btd, 1200x1200x3": lambda: fitting(make.plain(RNG, (1200, 1200, 3), (9, 5)).data),
    "fit_btd, Indian Pines at 15 dB": lambda: fitting(pines(15)),
    "fit_btd, Indian Pines as it is": lambda: fitting(pines()),
    "fit_pta, 20x20x15x10": lambda: partial(btd_ppl.fit_pta, samples(20, (20, 15, 10), (5, 4, 3))),
    "fit_pta, 400x112x92": lambda: partial(btd_ppl.fit_pta, samples(400, (112, 92), (12, 10))),
    "fit_pta, 400x112x92, variational": lambda: partial(
        btd_ppl.fit_pta, samples(400, (112, 92), (12, 10)), strategy="variational"
    ),
    "unmix, 50x50x60": lambda: partial(btd_ppl.unmix, btd_ppl.simulate_scene((50, 50, 60), 4).data),
    "unmix, Indian Pines": lambda: partial(btd_ppl.unmix, pines()),
    "separate": lambda: partial(btd_ppl.separate, btd_ppl.simulate_recording().data),
    "compare, 12x12x8": lambda: using_a_fit(((12, 12, 8), (3, 2)), btd_ppl.compare),
}
COMMANDS = [
    "demo",
    "demo pines",
    "demo pta",
    "fit small.npy",
    "fit large.npy",
    "fit large.npy --out fit.nc --plot fit.png --overwrite",
    "show fit.nc",
    "pta samples.npy",
    "unmix scene.npy",
    "separate recording.npy",
]


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure_python(name):
    call = PYTHON[name]()
    cold = seconds(call)
    warm = min(seconds(call) for _ in range(3 if cold < 5 else 1))
    tracemalloc.start()
    call()
    return cold, warm, tracemalloc.get_traced_memory()[1] / 1e6


def measure_command(command):
    def run():
        child = subprocess.Popen(
            [sys.executable, "-m", "btd_ppl", *command.split()], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
        assert status == 0, command
        peaks.append(usage.ru_maxrss / 1e3)

    peaks = []
    return seconds(run), seconds(run), max(peaks)


def write_inputs():
    for name, size in (("small", SIZES["small"]), ("large", HUGE)):
        np.save(name, make.plain(RNG, *size).data)
    btd_ppl.fit_btd(np.load("large.npy")).save("fit.nc", overwrite=True)
    np.save("samples", samples(400, (112, 92), (12, 10)))
    np.save("scene", btd_ppl.simulate_scene((50, 50, 60), 4).data)
    np.save("recording", btd_ppl.simulate_recording().data)


def in_a_process(row):
    command = [sys.executable, Path(__file__).resolve(), "--row", row]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main(words):
    rows = [
        row for row in [*PYTHON, *(f"btd-ppl {c}" for c in COMMANDS)] if any(w in row for w in words or [""])
    ]
    print("| Feature | Cold, s | Warm, s | Peak, MB |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        in_a_process("inputs")
        for row in rows:
            cold, warm, peak = (
                in_a_process(row) if row in PYTHON else measure_command(row.removeprefix("btd-ppl "))
            )
            print(f"| {row} | {cold:.3g} | {warm:.2g} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--row"]:
        print(json.dumps(write_inputs() if sys.argv[2] == "inputs" else measure_python(sys.argv[2])))
    else:
        main(sys.argv[1:])
