import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from example_results import RECIPES, example
from matplotlib import pyplot

from btd_ppl import fit_btd, simulate_btd
from btd_ppl.core.labels import Axis, Labels
from btd_ppl.plots.drawing import draw_vector, house_style


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def printed_text(figure):
    """Render the figure, and return it as SVG with its text left as text."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream := io.StringIO(), format="svg")
    return stream.getvalue()


@pytest.mark.parametrize("name", RECIPES)
def test_every_picture_renders_and_leaves_the_settings_alone(name):
    result = example(name)
    pyplot.figure()  # settles the backend
    before = dict(matplotlib.rcParams)
    for picture in result.pictures:
        assert "<text" in printed_text(result.plot(picture))
    assert dict(matplotlib.rcParams) == before


def test_a_notebook_backend_that_starts_during_a_picture_stays_interactive():
    with matplotlib.rc_context():
        with house_style():
            matplotlib.interactive(True)
        assert matplotlib.is_interactive()


def test_terms_show_the_maps_vectors_and_bands():
    fit = example("btd")
    figure = fit.plot(terms=[1], level=0.9)
    left, right = figure.axes
    low, high = fit.term_intervals(0.9).C
    np.testing.assert_array_equal(left.images[0].get_array(), fit.maps[1])
    np.testing.assert_array_equal(right.lines[0].get_xydata().T, [fit.data.wavelength, fit.C[:, 1]])
    np.testing.assert_array_equal(
        np.array(right.collections[0].get_segments())[..., 1].T, [low[:, 1], high[:, 1]]
    )
    text = printed_text(figure)
    assert all(label in text for label in ("wavelength (nm)", "site 3", "2024-01-01", ">W<", "1 of 2 shown"))


def test_ranks_show_the_singular_values_over_the_floor():
    fit = example("btd")
    *terms, floor = fit.plot("ranks").axes[0].lines
    for line, image, rank in zip(terms, fit.maps, fit.ranks, strict=True):
        np.testing.assert_allclose(line.get_ydata(), np.linalg.svd(image, compute_uv=False)[:rank])
    assert floor.get_ydata()[0] == fit.noise_floor


def test_residuals_point_at_a_spoiled_slice():
    spoiled = example("btd").data.copy()
    spoiled[4] += np.random.default_rng(0).normal(0, 0.5, spoiled[4].shape)
    fit = fit_btd(spoiled, vector_mode="wavelength", ranks=(2, 1), noise="gaussian")
    size = fit.plot("residuals").axes[1].lines[0].get_ydata()
    np.testing.assert_allclose(size, np.sqrt(((spoiled - fit.reconstruct()) ** 2).mean(["site", "day"])))
    assert size.argmax() == 4


def test_materials_and_loadings_show_the_estimates():
    result = example("unmixing")
    left, right = result.plot().axes[2:4]
    np.testing.assert_array_equal(left.images[0].get_array(), result.abundances[1])
    np.testing.assert_array_equal(right.lines[0].get_ydata(), result.endmembers[:, 1])
    W = example("pta").loadings[1]
    np.testing.assert_allclose(
        example("pta").plot().axes[4].images[0].get_array(), W / np.linalg.norm(W, axis=0)
    )


def test_users_text_stays_text():
    fit, name = example("btd"), r"$\no{ from $5"
    axes = [Axis(name, axis.size, np.array([name] * axis.size), name) for axis in fit.labels.axes]
    text = printed_text(replace(fit, labels=Labels(tuple(axes), name, name)).plot(terms=1))
    assert f"{name} ({name})" in text


def test_a_line_lifts_over_removed_bands():
    ax = pyplot.figure().subplots()
    draw_vector(ax, Axis("nm", 20, np.r_[0:10, 30:40]), np.ones(20))
    assert np.flatnonzero(np.isnan(ax.lines[0].get_ydata())).tolist() == [10]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"picture": "loadings"}, "one of 'terms', 'ranks'"),
        ({"terms": [2]}, "from 0 to 1"),
        ({"picture": "residuals"}, "need the data"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        replace(example("btd"), data=None).plot(**options)


def test_dead_pixels_that_the_fit_took_as_gaps_leave_no_residual():
    data = simulate_btd((20, 20, 15), (3, 2), 25).data
    data[3, 4] = data[7, 9] = 0
    quantiles = fit_btd(data).plot("residuals").axes[0].lines[1].get_ydata()
    assert np.abs(quantiles).max() < 5
