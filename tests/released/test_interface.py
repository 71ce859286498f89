"""No public name or parameter of a release goes away, and the reference lists exactly those that exist."""

import re
from pathlib import Path

from released.interface import FROZEN, RESULTS, interface, members

import btd_ppl

REFERENCE = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")


def test_every_released_name_and_parameter_remains():
    assert set(FROZEN.read_text().splitlines()) - set(interface()) == set()


def test_the_reference_lists_what_is_public_and_nothing_else():
    first_cells = re.findall(r"^\| (`.*?) \|", REFERENCE, re.MULTILINE)
    listed = {name for cell in first_cells for name in re.findall(r"`(\w+)[`(]", cell)}
    assert listed | {result.__name__ for result in RESULTS} == {*btd_ppl.__all__, *members(btd_ppl.BTDFit)}
