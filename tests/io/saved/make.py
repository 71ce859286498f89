"""Write this format's missing fixtures, with what each result gives on loading.

    PYTHONPATH=tests python tests/io/saved/make.py

No file is ever replaced: later releases must open the very files that an earlier one wrote.
"""

from pathlib import Path

import numpy as np
from example_results import RECIPES, error_bars, example, log_densities, sample_guide

import btd_ppl
from btd_ppl.io.saving import FORMAT

folder = Path(__file__).with_name(f"format{FORMAT}")
folder.mkdir(exist_ok=True)
for name in RECIPES:
    saved, arrays, bars = (folder / f"{name}{suffix}" for suffix in (".nc", ".npz", ".bars.npz"))
    if not saved.exists():
        example(name).save(saved)
        np.savez_compressed(arrays, data=example(name).data, reconstruction=example(name).reconstruct())
    result = btd_ppl.load(saved, np.load(arrays)["data"])
    if not bars.exists() and (recorded := error_bars(result)):
        if result.guide and any(result.ranks):
            values = sample_guide(result)
            recorded |= {f"site {site}": value for site, value in values.items()}
            recorded["log densities"] = log_densities(result, values)
        np.savez_compressed(bars, **recorded)
