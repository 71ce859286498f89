"""The commands. Each lists its options, and `_analyse` hands them on by name."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import btd_ppl
from btd_ppl.cli import options as o
from btd_ppl.cli.output import Output

app = Typer(
    help=btd_ppl.__doc__, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)
Demo = StrEnum("Demo", ["paper", "pines", "pta"])  # Typer takes a Literal only from 0.19


@app.command()
@o.with_shared_options
def fit(
    file: o.File,
    ranks: o.Ranks = None,
    n_terms: o.NTerms = None,
    max_terms: o.MaxTerms = None,
    max_rank: o.MaxRank = None,
    vector_mode: o.VectorMode = None,
    noise: o.Noise = None,
    nonnegative: o.Nonnegative = None,
    nonnegative_c: o.NonnegativeC = None,
    priors: o.Priors = None,
    strategy: o.BTDStrategy = None,
    init: o.Init = None,
    max_iter: o.MaxIter = None,
    tol: o.Tol = None,
    seed: o.Seed = None,
    **shared: Any,
) -> None:
    """Decompose a three-way tensor into block terms, with their number and ranks found from the data."""
    given = dict(locals())
    if given.pop("nonnegative_c") and not nonnegative:
        given["nonnegative"] = "C"
    given["priors"] = priors and _priors(btd_ppl.BTDPriors, priors)
    given["init"] = init and btd_ppl.load(init)
    _analyse(btd_ppl.BTDFit, "fit_btd", given)


@app.command()
@o.with_shared_options
def pta(
    file: o.File,
    ranks: o.Ranks = None,
    max_ranks: o.MaxRanks = None,
    variance: o.Variance = None,
    criterion: o.Criterion = None,
    center: o.Center = None,
    strategy: o.PTAStrategy = None,
    priors: o.Priors = None,
    **shared: Any,
) -> None:
    """Probabilistic Tensor Analysis of samples, which lie along the first axis."""
    given = dict(locals())
    for name in ("ranks", "max_ranks"):
        if given[name] and len(given[name]) == 1:  # one number stands for every mode
            (given[name],) = given[name]
    _analyse(btd_ppl.PTAFit, "fit_pta", given | {"priors": priors and _priors(btd_ppl.PTAPriors, priors)})


@app.command()
@o.with_shared_options
def unmix(
    file: o.File,
    n_terms: o.NTerms = None,
    vector_mode: o.VectorMode = None,
    seed: o.Seed = None,
    **shared: Any,
) -> None:
    """Find the materials in a hyperspectral scene, and their abundance in each pixel."""
    _analyse(btd_ppl.Unmixing, "unmix", dict(locals()))


@app.command()
@o.with_shared_options
def separate(
    file: o.File,
    n_terms: o.NTerms = None,
    window: o.Window = None,
    time_mode: o.TimeMode = None,
    seed: o.Seed = None,
    **shared: Any,
) -> None:
    """Separate a recording, time by channels, into sources and their mixing vectors."""
    _analyse(btd_ppl.Separation, "separate", dict(locals()))


@app.command()
def show(
    file: Annotated[Path, Argument(metavar="FILE", help="A result saved by --out or by save().")],
    plot: o.Plot = None,
    picture: o.Picture = None,
    json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Print or draw a saved result."""
    result, output = btd_ppl.load(file), Output(None, plot, picture, json, overwrite)
    output.check(result.pictures, source=file)
    output.deliver(result)


@app.command()
def demo(
    name: Annotated[
        Demo,
        Argument(help="paper: its 5 dB experiment. pines: denoise Indian Pines. pta: find latent ranks."),
    ] = Demo.paper,
    seed: o.Seed = None,
    out: o.Out = None,
    plot: o.Plot = None,
    picture: o.Picture = None,
    json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Run an example that needs no file."""
    from btd_ppl.cli import demos
    from btd_ppl.core.arguments import whole_number

    output = Output(out, plot, picture, json, overwrite)
    output.check((btd_ppl.PTAFit if name == "pta" else btd_ppl.BTDFit).pictures)
    output.deliver(*getattr(demos, name)(whole_number("seed", seed or 0, least=0)))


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


def _priors(cls: type, settings: dict[str, float]) -> Any:
    if unknown := set(settings) - set(known := vars(cls())):
        raise ValueError(f"priors must be among {', '.join(known)}, got {min(unknown)!r}")
    return cls(**settings)


def _analyse(result: Any, function: str, given: dict[str, Any]) -> None:
    """Check the outputs, read the file, run the function with the remaining options, and deliver its result."""
    given |= given.pop("shared")
    output = Output(*(given.pop(name) for name in Output._fields))
    file = given.pop("file")
    output.check(result.pictures, source=file)
    data = btd_ppl.read(file, **{name: given.pop(name) for name in o.READING})
    if data.ndim == 2 and "vector_mode" in given:
        raise ValueError(
            f"{file} gives a {data.shape[0]} x {data.shape[1]} matrix, and three axes are needed: "
            "pass --reshape I,J,-1 for bands by pixels, or --value NAME for a long table"
        )
    keywords = {name: value for name, value in given.items() if value is not None}
    output.deliver(getattr(btd_ppl, function)(data, **keywords))
