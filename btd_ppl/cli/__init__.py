"""The btd-ppl command. Whatever goes wrong with the input ends as one line and a non-zero status."""

import io
import re
import sys
from collections.abc import Sequence
from typing import Any

import typer

from btd_ppl.cli.commands import app

# Typer does not export this class, which is Click's in older releases and its own in newer ones.
UsageError: Any = typer.BadParameter.__base__


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # labels may hold what the console cannot show
    command = typer.main.get_command(app)
    try:
        return command.main(arguments or ["--help"], "btd-ppl", standalone_mode=False) or 0
    except UsageError as error:
        message, status = error.format_message(), error.exit_code
    except (ValueError, TypeError, OSError, MemoryError) as error:
        used = getattr(command, "commands", {}).get(arguments[0], command)
        flags = {option.name: option.opts[0] for option in used.params}
        message, status = _in_flags(str(error) or type(error).__name__, flags), 1
    print("btd-ppl: error:", " ".join(message.splitlines()), file=sys.stderr)
    return status


def _in_flags(message: str, flags: dict[str, str]) -> str:
    """Respell the library's advice for a shell: `ranks=(3, 2)` becomes `--ranks 3,2`."""

    def respell(match: re.Match[str]) -> str:
        keyword, value = match.groups()
        if not flags.get(keyword, "").startswith("--"):
            return match[0]
        if value.startswith("("):
            value = value.strip("(,)").replace(", ", ",")
        return flags[keyword] if value == "True" else f"{flags[keyword]} {value}"

    message = re.sub(
        r"""(?<![\w/.'-])(\w+)=(\([^)]*\)|'[^']*'|"[^"]*"|-?\w+)(?![\w/=]|\.\w)""", respell, message
    )
    return re.sub(r"^(each of )?(\w+)(?= must )", lambda m: (m[1] or "") + flags.get(m[2], m[2]), message)
