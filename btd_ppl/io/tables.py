"""Tables to tensors: a long table by its key columns, or a plain one as rows by channels."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import xarray as xr
from pandas.tseries.api import guess_datetime_format

from btd_ppl.core.arguments import one_of
from btd_ppl.core.memory import require_memory
from btd_ppl.io.delimited import NUMBER, Layout, find_layout, read_rows, shows_decimal_comma, to_numbers

TIME = re.compile(r"(t|[Tt]ime|TIME|[Tt]imestamp)($| ?[(\[]|_m?s$)")
DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d{4}\b")


def read_table(
    path: Path, index: str | Sequence[str] | None, value: str | None, decimal: str | None
) -> xr.DataArray:
    one_of("decimal", decimal, (None, ".", ","))
    try:
        layout = find_layout(path)
        keys = [_column(layout, name) for name in ([index] if isinstance(index, str) else index or ())]
        if value is None and len(keys) <= 1:
            table = _plain(layout, keys[0] if keys else None, decimal)
        else:
            table = _long(layout, keys, None if value is None else _column(layout, value), decimal)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    for name, part in [(table.name, table), *table.coords.items()]:
        if name in layout.units:
            part.attrs["units"] = layout.units[str(name)]
    return table


def _column(layout: Layout, wanted: Any) -> str:
    def loosely(name: Any) -> str:
        return re.sub(r"[\s_-]+", "", str(name)).casefold()

    near = [name for name in layout.names if loosely(name) == loosely(wanted)]
    if wanted not in layout.names and len(near) != 1:
        raise ValueError(f"{layout.path} has no column {wanted!r}; its columns are {_listed(layout.names)}")
    return wanted if wanted in layout.names else near[0]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + ", ..." * (len(names) > 12)


def _long(layout: Layout, keys: list[str], value: str | None, decimal: str | None) -> xr.DataArray:
    if len({*keys, value}) <= len(keys):
        raise ValueError(f"each column can be named once, got index={tuple(keys)} and value={value!r}")
    frame = read_rows(layout, decimal, keys or [name for name in layout.names if name != value])
    others = [name for name in frame if name not in (*keys, value) and not _is_filler(frame[name], layout)]
    if value is None:
        if len(others) != 1:
            raise ValueError(f"{layout.path}: pass value=NAME for the numbers, one of {_listed(others)}")
        value = others.pop()
    if not keys:
        keys, others = [name for name in others if len(frame[name].cat.categories) > 1], []
    if not keys:
        raise ValueError(f"{layout.path} has no key columns beside {value!r}")
    codes, levels = zip(*(_levels(frame[key], layout, decimal) for key in keys))
    numbers = to_numbers(frame[value], layout, decimal)
    shape = tuple(map(len, levels))
    sizes = " x ".join(f"{size} {key}" for size, key in zip(shape, keys))
    require_memory(17.0 * math.prod(shape), f"a tensor of {sizes}", "pass index=NAMES with only the keys")
    places = np.zeros(len(frame), np.intp)
    for code, size in zip(codes, shape):
        places *= size
        places += code
    seen = np.zeros(math.prod(shape), bool)
    seen[places] = True
    if np.count_nonzero(seen) < len(places):
        second = int(pd.Index(places).duplicated().argmax())
        lines = frame.index[[(places == places[second]).argmax(), second]]
        entry = ", ".join(f"{key} {level[code[second]]}" for key, level, code in zip(keys, levels, codes))
        fix = f"add a column that tells them apart to the index: {_listed(others)}" if others else "keep one"
        raise ValueError(f"{layout.path}: lines {lines[0]} and {lines[1]} are both for {entry}; {fix}")
    tensor = np.full(shape, np.nan, numbers.dtype)
    tensor.reshape(-1)[places] = numbers
    return xr.DataArray(tensor, dict(zip(keys, levels)), keys, value)


def _is_filler(column: pd.Series, layout: Layout) -> bool:
    """A column with no heading that is empty, or that only numbers the rows, as pandas and R write one."""
    numbers_rows = column.name == layout.names[0] and len(layout.unnamed) < len(layout.names)
    return column.name in layout.unnamed and (column.isna().all() or (numbers_rows and column.is_unique))


def _levels(column: pd.Series, layout: Layout, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position along a key's axis, and the axis's sorted coordinates."""
    codes = column.array.codes
    if codes.min() < 0:
        raise ValueError(f"{layout.path}: line {column.index[codes.argmin()]} has no {column.name}")
    labels = _coordinates(pd.Series(column.cat.categories, name=column.name), layout, decimal)
    levels, merged = np.unique(labels, return_inverse=True)
    if levels.dtype.kind == "U":  # s2 before s10
        order = sorted(range(len(levels)), key=lambda n: re.sub(r"\d+", lambda m: m[0].zfill(20), levels[n]))
        levels, merged = levels[order], np.argsort(order)[merged]
    return merged.astype(codes.dtype).take(codes), levels


def _coordinates(column: pd.Series, layout: Layout, decimal: str | None) -> np.ndarray:
    """Numbers or dates where every label is one, else text. Codes such as 007 stay text."""
    text = [" ".join(normalize("NFC", str(label)).split()) for label in column.tolist()]
    plain = [normalize("NFKC", label) for label in text]
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})", label) for label in plain):
        return np.array(plain, np.int64)
    words = [label for label in plain if not NUMBER.fullmatch(label)]
    if 0 < len(words) < len(plain) and all(re.fullmatch(r"(?i)n/?a|nan|#.*[!?A]", word) for word in words):
        raise ValueError(f"{layout.path}: column {column.name!r} has {words[0]!r} where a key should be")
    if not words and not any(re.fullmatch(r"0\d+|\d{16,}", label) for label in plain):
        with suppress(ValueError):
            numbers = to_numbers(pd.Series(plain, name=column.name), layout, decimal, is_key=True)
            return (
                numbers.astype(np.int64)
                if (numbers % 1 == 0).all() and abs(numbers).max() < 1e15
                else numbers
            )
    dates = _dates(plain, f"{layout.path}: column {column.name!r}")
    return np.array(text) if dates is None else dates


def _dates(labels: list[str], where: str) -> np.ndarray | None:
    if not all(DATE.match(label) for label in labels):
        return None
    formats = {"ISO8601"}
    if not labels[0][:4].isdigit():
        with warnings.catch_warnings(action="ignore"):  # pandas warns when only the other order fits
            formats = {guess_datetime_format(labels[0], dayfirst=first) or "" for first in (True, False)}
    readings = []
    for form in formats - {""}:
        with suppress(ValueError):
            readings.append(pd.to_datetime(labels, format=form, utc=True).tz_localize(None).to_numpy())
    if len(readings) == 2 and (differ := readings[0] != readings[1]).any():
        unclear = labels[differ.argmax()]
        raise ValueError(
            f"{where} has {unclear}, which could be day or month first; write dates as 2024-01-31"
        )
    return readings[0] if readings else None


def _plain(layout: Layout, index: str | None, decimal: str | None) -> xr.DataArray:
    frame = read_rows(layout, decimal)
    # One column settles what 1.200 and 1,200 mean in the others.
    if decimal is None and layout.separator != "," and shows_decimal_comma(frame):
        with suppress(ValueError):
            return _plain(layout, index, ",")
    channels = [name for name in frame if not _is_filler(frame[name], layout)]
    if not index and len(channels) > 1:
        index = next(filter(TIME.match, channels), None)
        index = index or (channels[0] if _labels_rows(frame[channels[0]], layout, decimal) else None)
    if not index and layout.names[0] not in channels and frame.iloc[:, 0].notna().all():
        index = layout.names[0]
    channels = [name for name in channels if name != index]
    if not channels:
        raise ValueError(f"{layout.path} has no column of numbers")
    try:
        table = np.array([to_numbers(frame[name], layout, decimal) for name in channels]).T
    except ValueError as error:
        if not str(error).endswith("is not a number") or f", line {frame.index[0]}:" not in str(error):
            raise
        raise ValueError(
            f"{error}; for a long table, pass value=NAME, one of {_listed(layout.names)}"
        ) from None
    rows, coords = "row", {}
    if index:
        labels = frame[index]
        rows = index if index not in layout.unnamed else "time" if labels.dtype.kind == "f" else "row"
        if labels.dtype.kind in "iu":
            coords[rows] = labels.to_numpy()
        else:  # times must all be numbers, so that a row of totals is not taken for a sample
            coords[rows] = (_coordinates if _is_text(labels) else to_numbers)(labels, layout, decimal)
    columns = "channel" if rows != "channel" else "column"
    if not layout.unnamed.issuperset(channels):
        coords[columns] = _coordinates(pd.Series(channels, name=columns), layout, decimal)
    return xr.DataArray(table, coords, (rows, columns))


def _labels_rows(column: pd.Series, layout: Layout, decimal: str | None) -> bool:
    """Whether a first column holds names, dates or a clock, and so is no signal."""
    return column.is_unique if _is_text(column) else _is_clock(to_numbers(column, layout, decimal))


def _is_text(column: pd.Series) -> bool:
    top = [cell.strip() for cell in map(str, column.dropna().iloc[:9])]
    return column.dtype.kind not in "iuf" and all(DATE.match(c) or not NUMBER.fullmatch(c) for c in top)


def _is_clock(values: np.ndarray) -> bool:
    """Rising in steps that are nearly all equal."""
    steps = np.diff(values.real)
    if len(steps) < 4 or not (steps > 0).all():
        return False
    return bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.35) > 0.9)
