"""A path's table, picture and fits, whatever the model."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pytest

from btd_ppl.path import FitPath, Plateau

PLATEAUS = [Plateau((1,), 20, 12, 0.6), Plateau((2, 1), 12, -9, 0.98), Plateau((2, 2, 1), -9, -11, 0.99)]


def test_the_table_marks_the_choice():
    path = FitPath(PLATEAUS, 1, str, sum, "columns")
    assert path.table.to_dict("list") == {
        "ranks": [(1,), (2, 1), (2, 2, 1)],
        "from_db": [20, 12, -9],
        "to_db": [12, -9, -11],
        "explained_variance": [0.6, 0.98, 0.99],
        "chosen": [False, True, False],
    }
    assert ["*" in line for line in repr(path).splitlines()] == [False, False, True, False]
    assert "<td>(2, 2, 1)</td>" in path._repr_html_()


def test_a_row_is_fitted_once_and_only_when_asked_for():
    fitted = []
    path = FitPath(PLATEAUS, 1, lambda row: fitted.append(row) or f"fit {row}", sum, "columns")
    assert len(path) == 3 and repr(path) and fitted == []
    assert path[-1] == path[np.int64(2)] == "fit 2" and fitted == [2]
    assert list(path) == ["fit 0", "fit 1", "fit 2"] and fitted == [2, 0, 1]
    with pytest.raises(IndexError, match="from 0 to 2, got 3"):
        path[3]
    with pytest.raises(TypeError):
        path[1.0]


@pytest.mark.parametrize(("size", "sizes"), [(sum, [1, 3, 5]), (lambda x: 9 * math.prod(x), [9, 18, 36])])
def test_the_picture_has_a_step_for_each_row(size, sizes):
    figure = FitPath(PLATEAUS, 1, str, size, "columns").plot()
    figure.canvas.draw()
    steps, mark = figure.axes[0].lines
    assert list(steps.get_xdata()[::2]) == sizes and list(steps.get_ydata()) == [20, 12, 12, -9, -9, -11]
    assert mark.get_xydata().tolist() == [[sizes[1], 12], [sizes[1], -9]]
    plt.close(figure)


def test_the_picture_of_pure_noise_says_so():
    figure = FitPath([Plateau((), math.inf, 0, 0)], 0, str, sum, "columns").plot()
    assert "Nothing stands out" in figure.texts[0].get_text()
    plt.close(figure)
