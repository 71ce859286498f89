"""Draw the README's picture: the four strongest terms of the scene in `btd-ppl demo pines`, with no remainder.

python inference/readme_picture.py
"""

import io
from pathlib import Path

from PIL import Image

from btd_ppl import fit_btd
from btd_ppl.cli.demos import pines

fit = fit_btd(pines(seed=0)[0].data, noise="gaussian")
figure = fit.plot(terms=4)
figure.suptitle(f"Indian Pines with noise at 15 dB: the strongest 4 of {fit.n_terms} terms")
figure.savefig(drawn := io.BytesIO(), dpi=110)
picture = (
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4)
)  # a palette keeps it small
picture.save(Path(__file__).parent.parent / "docs" / "indian-pines.png", optimize=True)
