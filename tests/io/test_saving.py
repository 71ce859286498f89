import json
import os
from dataclasses import fields, is_dataclass, replace

import h5py
import numpy as np
import pytest
import xarray as xr
from btd_cases import CASES, LAWS
from example_results import RECIPES, example
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from btd_ppl import fit_btd, load, read
from btd_ppl.core.labels import Axis, Labels
from btd_ppl.io import saving

ONLY_FOR_SWEEPS = ("error", "bound", "gain", "targets", "information")


def assert_same(left, right):
    if is_dataclass(left):
        assert type(left) is type(right)
        for name in {field.name for field in fields(left)} - {"data", "_saved_principal", *ONLY_FOR_SWEEPS}:
            assert_same(getattr(left, name), getattr(right, name))
    elif isinstance(left, tuple):
        assert isinstance(right, tuple)
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(left, right, strict=isinstance(left, np.ndarray))


@pytest.fixture
def saved(tmp_path):
    example("btd").save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize("name", RECIPES)
def test_round_trip_is_exact(name, tmp_path):
    result = example(name)
    result.save(tmp_path / "a.nc")
    loaded = load(tmp_path / "a.nc")
    assert_same(result, loaded)
    assert loaded.data is None
    assert loaded.summary() == result.summary()
    np.testing.assert_allclose(loaded.with_data(result.data).reconstruct(), result.reconstruct(), atol=1e-12)
    view = xr.load_dataset(tmp_path / "a.nc", engine="h5netcdf")
    xr.testing.assert_equal(view, result.to_xarray().drop_vars("weights", errors="ignore"))


def test_a_loaded_fit_does_what_a_fresh_one_does(saved):
    fit = example("btd")
    loaded = load(saved, fit.data)
    assert_same(tuple(loaded.interval(0.9)), tuple(fit.interval(0.9)))
    assert_same(tuple(loaded.draw(3).values()), tuple(fit.draw(3).values()))
    np.testing.assert_array_equal(loaded.model.keywords["data"], fit.model.keywords["data"])
    assert fit_btd(fit.data, vector_mode=0, init=loaded).ranks == fit.ranks
    with pytest.raises(ValueError, match="fitted shape"):
        loaded.with_data(fit.data[1:])


def test_data_with_swapped_axes_of_one_length_is_refused():
    square = example("btd").data[:, :7]
    with pytest.raises(ValueError, match="fitted order"):
        fit_btd(square).with_data(square.transpose("wavelength", "day", "site"))


@pytest.mark.parametrize("case", CASES | LAWS)
def test_every_part_is_saved_whole(case, tmp_path):
    values, options = (CASES | LAWS)[case]
    fit = fit_btd(values, **options)
    fit.save(tmp_path / "a.nc")
    assert_same(fit, load(tmp_path / "a.nc"))


def test_every_record_has_a_tag_and_one_that_is_unknown_is_named(saved):
    with h5py.File(saved, "a") as file:
        described, records = file[saving.STATE].attrs["fields"], []
        file[saving.STATE].attrs["fields"] = described.replace('"tag": "gaussian"', '"tag": "periodic"')
    json.loads(described, object_hook=lambda node: records.append(node.get("fields")) or node)
    tags = {record["tag"] for record in records if record}
    assert tags == {
        "btd",
        "labels",
        "axis",
        "mean-field",
        "gaussian",
        "inverse gaussian",
        "gamma priors",
        "point",
    }
    with pytest.raises(ValueError, match=r"'periodic'.*upgrade btd-ppl"):
        load(saved)


COORDS = st.one_of(
    hnp.arrays(st.sampled_from(["f4", ">f8", "u1", "i8", "?", "c16"]), 6),
    hnp.arrays("i4", 6).map(lambda ticks: ticks.astype("M8[s]")),
    hnp.arrays("i4", 6).map(lambda ticks: ticks.astype("m8[s]")),
    st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1)), min_size=6, max_size=6).map(np.array),
    st.just(np.array([b"a", b"\xff"] * 3)),
    st.just(np.array(list("abcdef"), object)),
)


@given(COORDS, st.sampled_from(["mg/L", "term", "maps", "state", "λ $x$", ".", "a b"]))
def test_any_labels_survive(tmp_path_factory, coords, name):
    fit = example("btd")
    fit = replace(fit, labels=Labels((Axis(name, 6, coords, "µs"), *fit.labels.axes[1:]), "<b>", "‰"))
    fit.save(path := tmp_path_factory.mktemp("labels") / "a.nc")
    assert_same(fit.labels, load(path).labels)


def test_an_existing_file_is_replaced_only_on_request(saved):
    saved.chmod(0o600)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        example("pta").save(saved)
    assert load(saved).ranks == example("btd").ranks
    example("pta").save(saved, overwrite=True)
    assert load(saved).ranks == example("pta").ranks
    assert os.name == "nt" or saved.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_save_leaves_the_folder_as_it_was(failure, saved, monkeypatch):
    def fail(*_):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(saving, "_write_array", fail)
    for path in (saved, saved.with_name("new.nc")):
        with pytest.raises(failure):
            example("pta").save(path, overwrite=True)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before


def test_files_that_cannot_be_loaded_say_why(saved):
    other = saved.with_name("other.nc")
    other.write_bytes(saved.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"other\.nc cannot be read as a saved result.*truncated"):
        load(other)
    example("btd").data.to_netcdf(other, engine="h5netcdf")
    with pytest.raises(ValueError, match="did not write it"):
        load(other)
    with pytest.raises(ValueError, match="it is a saved result"):
        read(saved)
    with h5py.File(saved, "a") as file:
        file.attrs["btd_ppl_format"] = saving.FORMAT + 1
    with pytest.raises(ValueError, match="upgrade btd-ppl"):
        load(saved)
