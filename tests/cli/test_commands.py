import inspect
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from example_results import block_terms, example, recording, samples, scene
from scipy.io import savemat

import btd_ppl
from btd_ppl.cli import main
from btd_ppl.cli.commands import app


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("cube.npy", block_terms())

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


def test_demo_finds_the_papers_ranks_without_heavy_imports():
    script = "import sys; from btd_ppl.cli import main; main(['demo']); print(*sys.modules)"
    *lines, modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [line.split()[2:] for line in lines[1:3]] == [list("86453")] * 2
    assert not {"jax", "xarray", "pandas", "matplotlib"} & set(modules.split())


def test_demo_pta(run):
    printed = json.loads(run("demo pta --json").out)
    assert printed["ranks"] == printed["true_ranks"] == [5, 4, 3]


def test_demo_pines_denoises(run, monkeypatch):
    from tensorly import datasets

    corner = datasets.load_indian_pines()
    corner.update(tensor=corner.tensor[:16, :16, ::8], ticks=[None, corner.ticks[1][::8]])
    monkeypatch.setattr(datasets, "load_indian_pines", lambda: corner)
    printed = json.loads(run("demo pines --json").out)
    assert printed["psnr"] > printed["psnr_noisy"] + 6


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("btd", "fit a.nc --vector-mode wavelength"),
        ("pta", "pta a.nc"),
        ("unmixing", "unmix a.nc --n-terms 3"),
        ("separation", "separate a.nc"),
    ],
)
def test_a_file_goes_to_the_result_that_python_gives(kind, line, run):
    expected = example(kind)
    expected.data.to_netcdf("a.nc", engine="h5netcdf")
    assert (
        run(f"{line} --out fit.nc --plot fit.png").out == run("show fit.nc").out == expected.summary() + "\n"
    )
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    printed = json.loads(run("show fit.nc --json").out)
    assert (printed["kind"], printed["dims"]) == (kind, list(expected.data.dims))
    assert printed["noise_std"] == pytest.approx(expected.noise_std)


@pytest.mark.parametrize(
    ("command", "function"),
    [("fit", "fit_btd"), ("pta", "fit_pta"), ("unmix", "unmix"), ("separate", "separate")],
)
def test_options_mirror_the_keywords(command, function):
    options = {option.name for option in typer.main.get_command(app).commands[command].params}
    for mirrored in (getattr(btd_ppl, function), btd_ppl.read):
        assert set(list(inspect.signature(mirrored).parameters)[1:]) <= options


def test_options_reach_the_fit(run):
    savemat("a.mat", {"Y": block_terms().reshape(-1, 6, order="F").T, "other": np.ones((56, 6))})
    run("fit a.mat --variable Y --reshape 8,7,-1 --ranks 2,1 --noise slices --priors kappa=2 --out a.nc")
    fit = btd_ppl.load("a.nc")
    assert (fit.labels.shape, fit.ranks, fit.noise, fit.priors.kappa) == ((8, 7, 6), (2, 1), "slices", 2)
    run("fit cube.npy --lazy --init a.nc --nonnegative-c --max-iter 5 --out a.nc --overwrite")
    assert btd_ppl.load("a.nc").nonnegative == "C"
    run("show a.nc --plot ranks.svg --picture ranks")
    assert "noise floor" in Path("ranks.svg").read_text()


@pytest.mark.parametrize("sigma", ["0.1", "sd.npy"])
def test_what_is_known_of_the_noise_reaches_the_fit(sigma, run):
    np.save("sd.npy", np.full(block_terms().shape, 0.1))
    found = json.loads(run(f"fit cube.npy --noise gaussian --sigma {sigma} --limits=-3, --json").out)
    assert (found["noise"], found["noise_std"]) == ("limits+sigma", pytest.approx(0.1))


def test_tables(run):
    samples().to_series().to_csv("long.csv")
    printed = json.loads(run("pta long.csv --index site,wavelength,day --max-ranks 2 --no-center --json").out)
    assert (printed["shape"], printed["ranks"]) == ([12, 6, 7], [2, 2])
    recording().to_pandas().to_csv("plain.csv")
    assert json.loads(run("separate plain.csv --json").out)["orders"] == [2, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit missing.npy", "missing.npy does not exist"),
        ("fit matrix.npy", "--reshape"),
        ("fit two.npz", "choose one, as in --variable 'a'"),
        ("fit cube.npy --vector-mode band", "--vector-mode must be 0 to 2"),
        ("fit cube.npy --max-terms 0", "--max-terms must be a whole number"),
        ("fit cube.npy --priors kapa=1", "--priors must be among psi"),
        ("separate cube.npy", "8, 7, 6"),
        ("show cube.npy", "cannot be read as a saved result"),
        ("demo --seed -1", "--seed must be"),
    ],
)
def test_bad_input_gets_one_line(line, message, run):
    np.save("matrix.npy", np.ones((4, 5)))
    np.savez("two.npz", a=scene(), b=scene())
    printed = run(line, status=1)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    "line", ["fit", "fit cube.npy --ranks two", "fit cube.npy --rank 2", "fitt", "demo x"]
)
def test_bad_usage_gets_one_line(line, run):
    assert run(line, status=2).err.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out old.nc", "old.nc exists; choose another name, or pass --overwrite"),
        ("--out nowhere/a.nc", "its folder does not exist"),
        ("--out . --overwrite", "is a folder"),
        ("--out cube.npy --overwrite", "is the input"),
        ("--out a.csv", "writes netCDF"),
        ("--plot a.doc", "--plot must end in"),
        ("--plot a.png --picture loadings", "--picture must be one of"),
        ("--picture ranks", "needs --plot"),
    ],
)
def test_outputs_are_checked_before_the_fit(options, message, run, monkeypatch):
    monkeypatch.setattr("btd_ppl.btd.fit.fit_btd", lambda *_, **__: pytest.fail("the fit started"))
    Path("old.nc").write_text("kept")
    assert message in run(f"fit cube.npy {options}", status=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["cube.npy", "old.nc"]
    assert Path("old.nc").read_text() == "kept"


def test_an_interrupt_ends_quietly(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("btd_ppl.io.saving._write_array", interrupt)
    assert run("fit cube.npy --out a.nc", status=130).err == ""
    assert [path.name for path in Path().iterdir()] == ["cube.npy"]


def test_no_arguments_print_the_commands(run):
    assert all(command in run("").out for command in ("fit", "pta", "unmix", "separate", "show", "demo"))
