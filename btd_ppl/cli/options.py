"""The command line's options. Each is named after its keyword in Python, and None leaves that at its default."""

import re
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option


def numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, re.split(r"\s*[,x×]\s*|\s+", text.strip("()[], "))))
    except ValueError:
        raise BadParameter(f"{text!r} is not a list of whole numbers, such as 3,2") from None


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def axis(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def settings(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (pair.split("=") for pair in names(text))}
    except ValueError:
        raise BadParameter(f"{text!r} is not a list of NAME=NUMBER, such as kappa=2,theta=0.5") from None


def _option(kind: Any, help: str, metavar: str | None = None, flag: str | None = None) -> dict[str, Any]:
    """`kind` is a type, or a function that parses the text."""
    how = {"help": help, "metavar": metavar, "parser": None if isinstance(kind, type) else kind}
    return {
        "type": kind | None if isinstance(kind, type) else Any,
        "flags": [flag] if flag else [],
        "how": how,
    }


READING = {
    "variable": _option(str, "Which array, where the file holds several.", "NAME"),
    "reshape": _option(
        numbers, "Unfold a matrix: 95,95,-1 for bands by pixels, -1,32,32 for images.", "I,J,K"
    ),
    "order": _option(str, "How --reshape runs: F (default for .mat) or C.", "F|C"),
    "index": _option(names, "A table's key columns, or its time column.", "A,B,C"),
    "value": _option(str, "A long table's column of numbers.", "NAME"),
    "decimal": _option(str, "A table's decimal mark, where it is ambiguous.", ".|,"),
    "lazy": _option(bool, "Read in blocks from disk. By default, above 500 MB."),
}
MODEL = {
    "ranks": _option(numbers, "Fix the ranks.", "3,2"),
    "max_ranks": _option(numbers, "Cap each mode's rank.", "8,8"),
    "n_terms": _option(int, "Fix the number of terms."),
    "max_terms": _option(int, "Cap the number of terms."),
    "max_rank": _option(int, "Cap each term's rank."),
    "vector_mode": _option(axis, "The vectors' axis, by number or name; 2 by default.", "AXIS"),
    "time_mode": _option(axis, "The time axis, by number or name; 0 by default.", "AXIS"),
    "window": _option(int, "Rows of the Hankel matrices."),
    "noise": _option(str, "auto, gaussian, poisson, bernoulli, or a sum such as slices+student.", "NAME"),
    "sigma": _option(str, "The noise's known sd: a number, or a file of the data's shape.", "X|FILE"),
    "limits": _option(str, "Detection and saturation limits; leave one empty for none.", "LOW,HIGH"),
    "nonnegative": _option(bool, "Keep all factors non-negative.", flag="--nonnegative"),
    "nonnegative_c": _option(bool, "Keep only the vectors non-negative.", flag="--nonnegative-c"),
    "priors": _option(settings, "Hyperparameters, such as kappa=2,theta=0.5.", "NAME=X"),
    "strategy": _option(str, "auto, paper or, for PTA, variational.", "NAME"),
    "init": _option(Path, "Start from a saved fit.", "FILE"),
    "max_iter": _option(int, "Most sweeps."),
    "tol": _option(float, "Convergence tolerance."),
    "variance": _option(float, "Keep this share of the variance, such as 0.95."),
    "criterion": _option(str, "bic or aic.", "NAME"),
    "center": _option(bool, "Subtract the mean sample, as by default."),
    "starts": _option(int, "Random starts of --strategy paper; the best is kept."),
    "seed": _option(int, "Seed of the random numbers; 0 by default."),
}
OUTPUT = {
    "out": _option(Path, "Save the result as netCDF.", "FILE.nc", "--out"),
    "plot": _option(Path, "Draw a picture: .png, .pdf or .svg.", "FILE.png", "--plot"),
    "picture": _option(str, "Another picture than the main one, such as ranks.", "NAME", "--picture"),
    "json": _option(bool, "Print JSON in place of the summary.", flag="--json"),
    "overwrite": _option(bool, "Replace existing output files.", flag="--overwrite"),
    "progress": _option(bool, "By default, shown on a terminal."),
}


def taking(*wanted: str) -> Callable[[Any], Any]:
    """Show Typer the named options in place of a command's `**given`."""

    def decorate(command: Any) -> Any:
        *parameters, _ = signature(command).parameters.values()
        for panel, table in (("Model", MODEL), ("Reading", READING), ("Output", OUTPUT)):
            for name in filter(table.__contains__, " ".join(wanted).split()):
                option = Option(*table[name]["flags"], rich_help_panel=panel, **table[name]["how"])
                command.__annotations__[name] = annotation = Annotated[table[name]["type"], option]
                parameters.append(
                    Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
                )
        command.__signature__ = Signature(parameters)
        return command

    return decorate
