from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from example_results import MAIN, RECIPES, example

from btd_ppl.core.labels import Axis, Labels
from btd_ppl.core.text import Summary


# TensorLy gets the sum of the terms, without a link or the zeros of dead fibres.
@pytest.mark.parametrize("name", [name for name in RECIPES if name not in ("btd-dead-fibre", "btd-binary")])
def test_tensorly_rebuilds_the_reconstruction(name):
    result = example(name)
    kind = result.kind
    terms = result.reconstruct(terms_only=True) if kind == "btd" else result.reconstruct()
    for form in ("cp", "tucker") if kind in ("btd", "separation") else ("tucker",):
        rebuilt = result.to_tensorly(form).to_tensor() + (result.mean if kind == "pta" else 0)
        np.testing.assert_allclose(rebuilt, terms, atol=1e-10)


@pytest.mark.parametrize("name", MAIN)
def test_labels_reach_the_dataset(name):
    data, dataset = example(name).data, example(name).to_xarray()
    for dim in data.dims:
        xr.testing.assert_identical(dataset[dim], data[dim])
    assert any(array.attrs.get("units") == data.units for array in dataset.values())


def test_btd_dataset_multiplies_out_by_name():
    fit = example("btd")
    dataset = fit.to_xarray(level=0.9)
    product = xr.dot(dataset.maps, dataset.C, dim="term").transpose(*fit.data.dims)
    np.testing.assert_allclose(product, fit.reconstruct())
    np.testing.assert_allclose(
        (dataset.A * dataset.B).groupby(dataset.column_term).sum().transpose("column_term", ...), fit.maps
    )
    np.testing.assert_array_equal(dataset.C_high, fit.term_intervals(0.9).C.high)


def test_the_users_names_win_a_clash():
    fit = example("btd")
    dataset = replace(fit, labels=Labels((Axis("term", 6), Axis("C", 8), Axis("x", 7)))).to_xarray()
    assert dataset.C_.dims == ("term", "term_")


@pytest.mark.parametrize("name", ["btd", "pta"])
def test_labels_reach_arviz(name):
    result = example(name)
    posterior = result.to_arviz(draws=10).posterior
    np.testing.assert_array_equal(posterior["wavelength"], result.data.wavelength)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", RECIPES)
def test_html_holds_the_summary(name):
    text = Page(example(name)._repr_html_()).text
    assert all(line in text for line in example(name).summary().splitlines())


def test_users_text_stays_text_in_html():
    fit, name = example("btd"), "<i>a</i> & b"
    fit = replace(fit, labels=Labels((Axis(name, 6, np.array([name] * 6), name), *fit.labels.axes[1:])))
    for html in (fit._repr_html_(), fit.summary()._repr_html_()):
        assert "i" not in Page(html).tags
        assert name in Page(html).text


def test_a_summary_shows_its_lines_at_a_prompt():
    assert repr(Summary("a\nb")) == "a\nb"
