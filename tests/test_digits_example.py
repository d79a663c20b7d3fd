import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "examples" / "regularized_digits.py"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*options):
        monkeypatch.setattr(sys, "argv", [SCRIPT.name, *map(str, options)])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_every_regularizer_lowers_the_mean_test_loss(run):
    table, findings = run("--splits", 8).partition("Test loss")[2].split("What this shows")
    rows = table.strip().splitlines()[1:]
    none, *others = (float(row.split()[-1]) for row in rows)
    assert len(others) == 4 and max(others) < none
    assert "4 of the 4 regularizers lowered" in findings and "(shifts)" in findings


def test_the_options_reach_the_study(run, tmp_path):
    options = "--splits 1 --seed 5 --train-per-class 3 --hidden 8 --epochs 4 --learning-rate 0.05 "
    options += "--l2 0.02 1e9 --dropout 0.1 0.2,0.4 --shift 0.25 --patience 2"
    output = run(*options.split(), "--figures", tmp_path / "new")
    for shown in ("30 training", "L2(0.02)", "diverged", "Dropout(0.4, inputs=0.2)", "p=0.25"):
        assert shown in output
    assert "EarlyStopping(2)" in output and "early stopping keeps epoch" in output
    assert (tmp_path / "new" / "split-1.png").stat().st_size


def test_a_rate_that_ruins_every_candidate_ends_with_a_message(run):
    with pytest.raises(SystemExit, match=r"Every candidate diverged.*learning rate"):
        run("--learning-rate=1e30", "--epochs=2")


@pytest.mark.parametrize(
    "option",
    [
        "--splits=0",
        "--train-per-class=200",
        "--l2=nan",
        "--dropout=1",
        "--dropout=0,0,0",
        "--shift=2",
    ],
)
def test_a_bad_option_says_what_it_wants(run, capsys, option):
    with pytest.raises(SystemExit):
        run(option)
    assert f"{option.partition('=')[0]}: must be" in capsys.readouterr().err
