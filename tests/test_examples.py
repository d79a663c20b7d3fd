"""The examples run as scripts, and what they print bears out what the manual says of them."""

import re
import runpy
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from PIL import Image
from pytest import approx

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PICTURES = {
    "worked_step": {"step.png"},
    "overfitting_and_early_stopping": {"sine.png", "quadratic.png"},
    "weight_penalties": {"weights.png", "adam.png"},
    "dropout_done_right": {"dropout.png"},
    "noise_and_augmentation": {"augmentation.png"},
    "compare_with_pytorch": {"pytorch.png"},
    "bias_and_variance": {"bias_variance.png"},
    "noisy_rings": {"rings.png"},
    "combined_recipes": {"digits.png", "table.png"},
    "custom_regularizer": {"roughness.png"},
    "custom_layer": {"snake.png"},
}


@pytest.fixture
def script(monkeypatch):
    def run(name, *options):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *options])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    return run


@pytest.fixture
def no_matplotlib(monkeypatch):
    for name in {"matplotlib", *(name for name in sys.modules if name.startswith("matplotlib."))}:
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture
def tables(script, no_matplotlib, capsys):
    """Run an example, and read each table that it prints as {row: [numbers]}.

    The example must end with findings that match each of the patterns in `says`.
    """

    def run(name, *says):
        script(name)
        printed, findings = capsys.readouterr().out.split("What this shows\n")
        assert all(line.startswith(("- ", "  ")) for line in findings.splitlines())
        for pattern in says:
            assert re.search(pattern, " ".join(findings.split()))
        row = re.compile(r"^  (\S.*?)((?:  +-?\d[\d.e+-]*)+)$", re.MULTILINE)
        blocks = map(row.findall, printed.split("\n\n"))
        return [{n: [*map(float, cells.split())] for n, cells in rows} for rows in blocks if rows]

    return run


def column(table, index=0):
    return {name: row[index] for name, row in table.items()}


def test_worked_step(tables):
    _, plain, l2, l1, proximal, dropout, means, adam, coupled, adamw = tables(
        "worked_step", "past zero, to 0.014, and proximal L1 stops at 0.000"
    )
    assert plain["outputs"] == [1.28, 0.66] and plain["data loss"] == [0.4385]
    assert plain["dW1"] == [0.405, 0.235, -0.81, -0.47, -0.162, -0.094]
    assert plain["db1"] == [-0.235, 0.47, 0.094]
    assert plain["dW2"] == [-0.008, 0.444, 0.825] and plain["db2"] == [0.47]
    assert plain["new W1"] == [0.219, -0.347, -0.038, -0.006, 0.2324, -1.9812]
    assert l2["total loss"] == [0.7165] and l2["new W2"] == [-0.4884, 0.8912, 0.031]
    assert l2["new W1"] == [0.213, -0.341, -0.034, -0.004, 0.2284, -1.9412]
    assert l1["total loss"] == [0.9185]
    assert l1["new W1"] == [0.199, -0.327, -0.018, 0.014, 0.2124, -1.9612]
    assert proximal["new W1"] == [0.199, -0.327, -0.018, 0, 0.2124, -1.9612]
    assert dropout["outputs"] == [0.76, 1.92] and dropout["data loss"] == [0.356]
    assert dropout["dW1"] == [0.38, 0.38, 0.92, -0.92, 0.032, -0.336]
    assert dropout["db1"] == [-0.38, 0.92, 0.336]
    assert dropout["dW2"] == [0.152, 0.368, 3.56] and dropout["db2"] == [0.84]
    assert means == {"scaled by 1/q": [1.28, 0.66], "not scaled": [0.74, 0.43]}
    assert adam["new W2"] == coupled["new W2"] == [-0.4, 0.9, 0.1]
    assert adamw["new W2"] == [-0.395, 0.89, 0.098]


def test_overfitting_and_early_stopping(tables):
    sine, restoring, factors, gap, distances = tables(
        "overfitting_and_early_stopping",
        "fresh points falls",
        "that loss rises",
        "87% in the flat one",
    )
    training, fresh = sine.pop("none")
    assert training < 0.005 and fresh > 0.06  # the noise alone costs 0.02
    assert all(row[0] > training and row[1] < 0.8 * fresh for row in sine.values())
    assert sine["L2"][1] < 0.03 and sine["early stopping"][1] < 0.03
    assert restoring["last weights"][2] > 1.3 * restoring["best weights"][2]
    assert factors["L2"] == factors["h / (h + strength)"] == [0.9756, 0.6667]
    assert factors["proximal L1"] == factors["1 - strength / h"] == [0.975, 0.5]
    assert factors["400 steps"] == factors["1 - (1 - lr h)^steps"] == [1, 0.8653]
    assert gap["largest"] == [0.2036, approx(2.51, abs=0.005)]
    assert [*column(distances).values()] == approx([0.2067, 0.2531, 0.0894], abs=5e-5)


def test_weight_penalties(tables):
    digits, priors, conventions, idle, pixels = tables(
        "weight_penalties", "loss falls", "and 0% onto it"
    )
    loss, accuracy, small, zero, unused = (column(digits, index) for index in range(5))
    assert max(loss, key=loss.get) == "none"
    assert small["L1"] == approx(0.31, abs=0.03) and small["L2"] < 0.03 and zero["L1"] < 1e-3
    assert zero["ProximalL1"] == approx(0.2, abs=0.04)
    assert accuracy["ProximalL1"] == approx(accuracy["L1"], abs=0.006)
    assert unused["GroupLasso"] >= 5 and unused["ProximalL1"] == 0
    assert len(priors) == 4 and max(column(priors, 2).values()) < 1e-8
    assert [*column(conventions).values()] == [0.01, 2, 0.005, 0.2]
    assert [*column(idle, 1).values()] == approx([0.1098, 0.1098, 0.1637, 0.0270], abs=5e-5)
    assert pixels["L2(0.001)"] == approx([0.03, 0.7], abs=0.05)
    assert pixels["WeightDecay(1)"] == approx([0.38, 0.38], abs=0.07)


def test_dropout_done_right(tables):
    masks, scaling, left_on, spread, ensemble, check = tables(
        "dropout_done_right", "batch the loss rises", "forgotten the loss rises", "accuracy falls"
    )
    loss, accuracy = column(masks), column(masks, 1)
    for stale in ("per batch", "per epoch"):
        assert loss["per example"] < loss[stale] < loss["per run"]
    assert accuracy["per run"] < accuracy["per example"] - 0.05
    forgotten, *scaled = column(scaling).values()
    assert forgotten > 1.5 * max(scaled)
    off, one, mean = column(left_on).values()
    assert one < off - 0.08 and mean == approx(off, abs=0.015)
    assert spread["wrong"][1] > 1.3 * spread["right"][1]
    outputs, geometric, plain = column(ensemble).values()
    assert max(outputs, geometric) < 1e-13 and plain > 0.01
    assert check["fresh masks"][0] > 0.9 and check["fixed masks"][0] < 1e-8


def test_noise_and_augmentation(tables):
    digits, linear, certainty, leak = tables(
        "noise_and_augmentation", "shifted the loss falls", r"Accuracy rises [^-]* loss rises"
    )
    loss, accuracy, confidence = (column(digits, index) for index in range(3))
    assert loss["pixel noise 0.1"] < loss["none"] < loss["smoothing 0.1"]
    assert accuracy["smoothing 0.1"] > accuracy["none"]
    assert confidence["smoothing 0.1"] < 0.85 and confidence["none"] > 0.93
    assert loss["half shifted"] < min(loss["none"], loss["all shifted"])
    assert linear["none"] == [2, -1, 0.5] and linear["L2 0.25"][0] < 1.7
    assert linear["noise 0.5"] == approx(linear["L2 0.25"], abs=0.01)
    assert certainty["smoothing 0.1"] == [0.91] and certainty["smoothing 0"][0] > 0.99
    before, after = leak.values()
    assert before[0] > after[0] + 0.025 and before[1] == approx(after[1], abs=0.015)


def test_compare_with_pytorch(tables):
    gaps, biases, batch_norm = tables(
        "compare_with_pytorch", r"within \de-1\d of", "output by 0, against"
    )
    assert gaps.pop("Adam")[0] < 1e-12
    assert len(gaps) == 3 and max(column(gaps).values()) < 1e-14
    without, included = column(biases).values()
    assert without > 0.01 and included < 1e-14
    assert batch_norm["train"][0] == batch_norm["train"][1] > 0.1 and batch_norm["eval"] == [0, 0]


def test_noisy_rings(tables):
    loss, accuracy, adam_loss, adam_accuracy = tables("noisy_rings", "points falls", "loss falls")
    best, none = loss.pop("best possible"), loss.pop("none")
    assert len(loss) == 3
    assert all(row[0] > none[0] and best[2] < row[2] < none[2] for row in loss.values())
    assert all(0.92 < value < 0.96 for value in column(accuracy, 2).values())
    assert accuracy["none"][0] < adam_accuracy["none"][0] == 1  # only Adam memorizes
    new = column(adam_loss, 2)
    assert max(new["L2"], new["both"]) < 0.2 and new["none"] > max(1, new["dropout"])
    assert all(0.92 < value < 0.96 for value in column(adam_accuracy, 2).values())


def test_bias_and_variance(tables):
    (rows,) = tables("bias_and_variance", "variance falls", "bias rises")
    free, *_, stiff = rows.values()
    error, bias, variance = min(rows.values())
    assert error < 0.7 * min(free[0], stiff[0])
    assert variance < free[2] / 3 and 0.04 < bias < stiff[1] / 2  # the noise alone costs 0.04


def test_findings_follow_the_numbers():
    change = runpy.run_path(str(EXAMPLES / "common.py"))["change"]
    assert change(0.5, 0.25) == "falls from 0.5 to 0.25"
    assert change(0.25, 0.5) == "rises from 0.25 to 0.5"
    assert change(0.5, 0.50001) == "stays at 0.5"


def test_combined_recipes(tables):
    digits, table = tables("combined_recipes", "accuracy rises", "log loss falls")
    none, svc, warps, recipe, longer = column(digits, -1).values()
    assert none + 0.015 < warps < recipe < longer and recipe > svc and longer > 0.975
    forest, plain, regularized = column(table, -1).values()
    assert regularized < 0.9 * forest and forest < plain


def test_custom_regularizer(tables):
    ((none, smooth, faded),) = (
        table.values()
        for table in tables(
            "custom_regularizer", "roughness falls", "faint images falls", "ordinary ones it rises"
        )
    )
    assert smooth[0] < none[0] and smooth[3] < none[3] / 5
    assert faded[2] < 0.7 * none[2]


def test_custom_layer(tables):
    (errors,) = tables("custom_layer", r"error falls .* and falls")
    assert errors["Snake"][0] < 0.01 and errors["Snake"][1] < errors["ReLU"][1] / 4


@pytest.mark.parametrize("name", PICTURES)
def test_figures_are_saved_in_a_new_folder(name, script, tmp_path):
    script(name, "--figures", str(tmp_path / "new"))
    saved = list((tmp_path / "new").iterdir())
    assert {path.name for path in saved} == PICTURES[name]
    for path in saved:
        with Image.open(path) as picture:
            assert picture.convert("L").entropy() > 0.2  # not blank


def test_figures_without_matplotlib_are_refused_at_once(script, no_matplotlib, capsys, tmp_path):
    with pytest.raises(SystemExit):
        script("noisy_rings", "--figures", str(tmp_path))
    printed = capsys.readouterr()
    assert "needs matplotlib" in printed.err and not printed.out


def test_the_manuals_pictures_come_from_the_examples():
    assert {path.name for path in ROOT.glob("docs/images/*")} <= set().union(*PICTURES.values())


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def kinds_of_output(notebook):
    return [
        {kind for output in cell.outputs for kind in output.get("data") or [output.name]}
        for cell in code_cells(notebook)
    ]


def assert_the_tours_claims(tour):
    text = "".join(out.get("text", "") for cell in code_cells(tour) for out in cell.outputs)

    def row(label):
        found = re.findall(rf"^  {label} +([\d.]+) +([\d.]+)$", text, re.MULTILINE)
        return [[*map(float, pair)] for pair in found]

    plain = row("section 3's model")[0][1]
    assert min(row("chosen")[0][1], row("searched")[0][1]) > plain + 0.015
    gains = [with_others - alone for alone, with_others in row(r"draw \d")]
    assert len(gains) == 3 and sum(gains) / 3 > 0.01
    assert 84 <= int(re.search(r"intervals hold (\d+)%", text)[1]) <= 96
    assert "replayed: True" in text


def test_the_tour_is_stored_with_clean_outputs():
    path = EXAMPLES / "tour.ipynb"
    tour = nbformat.read(path, as_version=4)
    cells = code_cells(tour)
    assert [cell.execution_count for cell in cells] == [*range(1, len(cells) + 1)]
    kinds = kinds_of_output(tour)
    assert all(kinds[1:]) and "stderr" not in set().union(*kinds)
    for output in (output for cell in cells for output in cell.outputs):
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"(?<!\S)/\w+/|\r|it/s|0x[\da-f]{6}", text)  # paths, bars, addresses
    assert path.stat().st_size < 250_000
    assert_the_tours_claims(tour)


def test_the_tour_runs(monkeypatch):
    tour = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    stored = kinds_of_output(tour)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    nbclient.NotebookClient(tour, timeout=600).execute(cwd=EXAMPLES)
    assert [kinds - {"stderr"} for kinds in kinds_of_output(tour)] == stored
    assert_the_tours_claims(tour)
