"""Every public name with its parameters. Run it to add new ones to interface.txt, from which none may go."""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path

import btd_ppl
from btd_ppl.btd.measured import measured_model
from btd_ppl.btd.noise import PIECES
from btd_ppl.pta.sklearn import PTA

FROZEN = Path(__file__).with_name("interface.txt")
RESULTS = (btd_ppl.BTDFit, btd_ppl.PTAFit, btd_ppl.Unmixing, btd_ppl.Separation)


def members(cls):
    declared = [field.name for field in fields(cls)] if is_dataclass(cls) else []
    return sorted(name for name in {*dir(cls), *declared} if not name.startswith("_"))


def parameters(name, function):
    """A line for each, with its place if it can be passed by position, and its default."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self" and parameter.kind not in (
            parameter.VAR_KEYWORD,
            parameter.VAR_POSITIONAL,
        ):
            where = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
            default = parameter.default
            shown = (
                ""
                if default is parameter.empty
                else f"={getattr(default, '__name__', None) or repr(default)}"
            )
            yield f"{name}({where}{parameter.name}{shown})"


def interface():
    yield from (f"btd.measured.measured_model({piece.keyword}=None)" for piece in PIECES)
    named = {name: getattr(btd_ppl, name) for name in btd_ppl.__all__}
    for name, thing in (
        named | {"pta.sklearn.PTA": PTA, "btd.measured.measured_model": measured_model}
    ).items():
        yield name
        if thing not in RESULTS:
            yield from parameters(name, thing.__init__ if inspect.isclass(thing) else thing)
            continue
        for member in members(thing):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(thing, member, None)):
                yield from parameters(f"{name}.{member}", method)


if __name__ == "__main__":
    frozen = FROZEN.read_text().splitlines() if FROZEN.exists() else []
    FROZEN.write_text("".join(f"{line}\n" for line in sorted({*frozen, *interface()})))
