"""What a command prints, saves and draws."""

import json
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

from btd_ppl.core.arguments import one_of
from btd_ppl.io.atomic import atomic_write, require_writable

PICTURE_TYPES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")


class Output(NamedTuple):
    out: Path | None
    plot: Path | None
    picture: str | None
    json: bool
    overwrite: bool

    def check(self, pictures: tuple[str, ...], source: Path | None = None) -> None:
        """Refuse before the fit whatever would fail after it."""
        paths = [path for path in (self.out, self.plot) if path]
        if source and any(path.exists() and source.exists() and path.samefile(source) for path in paths):
            raise ValueError(f"{source} is the input; write the output to another file")
        if len({require_writable(path, self.overwrite) for path in paths}) < len(paths):
            raise ValueError("--out and --plot name the same file")
        if self.out and self.out.suffix.lower() not in ("", ".nc", ".nc4", ".netcdf", ".h5", ".hdf5"):
            raise ValueError(f"--out writes netCDF, so name it {self.out.with_suffix('.nc')}")
        if self.plot and self.plot.suffix.lower() not in PICTURE_TYPES:
            raise ValueError(f"--plot must end in one of {' '.join(PICTURE_TYPES)}, got {self.plot}")
        if self.picture:
            one_of("picture", self.picture, pictures)
            if not self.plot:
                raise ValueError("--picture needs --plot FILE to draw in")

    def deliver(self, result: Any, headline: str = "", extras: dict[str, Any] | None = None) -> None:
        try:
            if self.out:
                result.save(self.out, overwrite=self.overwrite)
        finally:  # a full disk does not cost the summary, nor a closed pipe the file
            text = _as_json(result, extras or {}) if self.json else f"{headline}\n\n{result.summary()}"
            print(text.strip("\n"), flush=True)
        if self.plot:
            self._draw(result, self.plot)
        for path in filter(None, (self.out, self.plot)):
            print(f"wrote {path}", file=sys.stderr)

    def _draw(self, result: Any, path: Path) -> None:
        from matplotlib import pyplot

        pyplot.switch_backend("agg")
        figure = result.plot(self.picture)
        with atomic_write(path, self.overwrite) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower(), dpi=200)
        pyplot.close(figure)


def _as_json(result: Any, extras: dict[str, Any]) -> str:
    from btd_ppl.results import headline_figures

    record = {"kind": result.kind, "shape": result.labels.shape, "dims": result.labels.dims}
    record |= headline_figures(result) | extras
    finite = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in record.items()}
    return json.dumps(finite, allow_nan=False, default=lambda value: value.tolist())
