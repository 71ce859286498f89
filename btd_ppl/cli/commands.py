"""The commands. Each lists its options, and `_analyse` hands them on by name."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import btd_ppl
from btd_ppl.cli.options import OUTPUT, READING, taking
from btd_ppl.cli.output import Output
from btd_ppl.core.arguments import whole_number

app = Typer(
    help=btd_ppl.__doc__, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)
Demo = StrEnum("Demo", ["paper", "pines", "pta"])  # Typer takes a Literal only from 0.19
File = Annotated[
    Path, Argument(metavar="FILE", help=".npy, .npz, .mat, ENVI, netCDF, HDF5, Zarr or a table.")
]
DEMOS = "paper: its 5 dB experiment. pines: denoise Indian Pines. pta: find latent ranks."


@app.command()
@taking(
    "ranks n_terms max_terms max_rank vector_mode noise sigma limits nonnegative nonnegative_c",
    "priors strategy starts init max_iter tol seed",
    *READING,
    *OUTPUT,
)
def fit(file: File, **given: Any) -> None:
    """Decompose a three-way tensor into block terms, with their number and ranks found from the data."""
    if given.pop("nonnegative_c") and not given["nonnegative"]:
        given["nonnegative"] = "C"
    given["priors"] = given["priors"] and _priors(btd_ppl.BTDPriors, given["priors"])
    given["noise"] = _noise(given["noise"] or "auto", given.pop("sigma"), given.pop("limits"))
    _analyse(btd_ppl.BTDFit, "fit_btd", file, given | {"init": given["init"] and btd_ppl.load(given["init"])})


@app.command()
@taking("ranks max_ranks variance criterion center noise strategy priors", *READING, *OUTPUT)
def pta(file: File, **given: Any) -> None:
    """Probabilistic Tensor Analysis of samples, which lie along the first axis.

    Here --noise is auto, gaussian, levels, or the modes that have levels, such as mode_1+mode_2.
    """
    for name in ("ranks", "max_ranks"):
        if given[name] and len(given[name]) == 1:  # one number stands for every mode
            (given[name],) = given[name]
    given["priors"] = given["priors"] and _priors(btd_ppl.PTAPriors, given["priors"])
    _analyse(btd_ppl.PTAFit, "fit_pta", file, given)


@app.command()
@taking("n_terms vector_mode seed", *READING, *OUTPUT)
def unmix(file: File, **given: Any) -> None:
    """Find the materials in a hyperspectral scene, and their abundance in each pixel."""
    _analyse(btd_ppl.Unmixing, "unmix", file, given)


@app.command()
@taking("n_terms window time_mode seed", *READING, *OUTPUT)
def separate(file: File, **given: Any) -> None:
    """Separate a recording, time by channels, into sources and their mixing vectors."""
    _analyse(btd_ppl.Separation, "separate", file, given)


@app.command()
@taking("plot picture json overwrite")
def show(file: Annotated[Path, Argument(metavar="FILE", help="A saved result.")], **given: Any) -> None:
    """Print or draw a result saved by --out or by save()."""
    result, output = btd_ppl.load(file), Output(None, **given)
    output.check(result.pictures, source=file)
    output.deliver(result)


@app.command()
@taking("seed", *Output._fields)
def demo(name: Annotated[Demo, Argument(help=DEMOS)] = Demo.paper, **given: Any) -> None:
    """Run an example that needs no file."""
    from btd_ppl.cli import demos

    seed, output = whole_number("seed", given.pop("seed") or 0, least=0), Output(**given)
    output.check((btd_ppl.PTAFit if name == "pta" else btd_ppl.BTDFit).pictures)
    output.deliver(*getattr(demos, name)(seed))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("btd-ppl", version("btd-ppl"))
        raise Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def _noise(model: str, sigma: str | None, limits: str | None) -> Any:
    known = btd_ppl.read(sigma) if sigma and Path(sigma).exists() else sigma
    return btd_ppl.Noise(
        model, sigma=known, limits=limits and [end.strip() or None for end in limits.split(",")]
    )


def _priors(cls: type, settings: dict[str, float]) -> Any:
    if unknown := set(settings) - set(known := vars(cls())):
        raise ValueError(f"priors must be among {', '.join(known)}, got {min(unknown)!r}")
    return cls(**settings)


def _analyse(result: Any, function: str, file: Path, given: dict[str, Any]) -> None:
    """Check the outputs, read the file, run the function with the remaining options, and deliver its result."""
    output = Output(*(given.pop(name) for name in Output._fields))
    output.check(result.pictures, source=file)
    data = btd_ppl.read(file, **{name: given.pop(name) for name in READING})
    if data.ndim == 2 and "vector_mode" in given:
        raise ValueError(
            f"{file} gives a {data.shape[0]} x {data.shape[1]} matrix, and three axes are needed: "
            "pass --reshape I,J,-1 for bands by pixels, or --value NAME for a long table"
        )
    keywords = {name: value for name, value in given.items() if value is not None}
    output.deliver(getattr(btd_ppl, function)(data, **keywords))
