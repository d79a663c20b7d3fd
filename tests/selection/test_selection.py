import copy
import functools
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import types
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut

import tinyreg
from tinyreg import nn, optim
from tinyreg import regularizers as reg
from tinyreg.reach import digest
from tinyreg.selection.running.trials import Problem

ROOT = Path(__file__).parents[2]
LOSS = nn.CrossEntropyLoss()
RECIPES = [[reg.L2(0.03)], [reg.L2(3.0)], [reg.Dropout(0.3)]]


def table(rows, seed, noise=0.7):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 8))
    return x, (x[:, 0] + noise * random.normal(size=rows) > 0).astype(int)


TRAIN, VALIDATION = table(60, 0), table(300, 1)


def network():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))


def select(make_model=network, data=TRAIN, **options):
    usual = {"loss": LOSS, "optimizer": partial(optim.SGD, lr=0.3), "candidates": RECIPES}
    usual |= {"epochs": 60, "batch_size": 20, "seed": 0, "progress": False}
    held_out = {} if "cv" in options else {"validation": VALIDATION}
    return tinyreg.select(make_model, data, **usual | held_out | options)


def scores(study):
    return [result.score for result in study.results]


def fitted(recipe, epochs=60):
    tinyreg.manual_seed(0)
    model = network()
    settings = {"epochs": epochs, "batch_size": 20, "seed": 0, "regularizers": recipe}
    tinyreg.fit(model, TRAIN, loss=LOSS, optimizer=optim.SGD(model.parameters(), 0.3), **settings)
    return model


@pytest.fixture(scope="module")
def study():
    return select()


class TestChoice:
    def test_each_score_is_that_of_a_plain_fit_from_the_same_seed(self, study):
        assert [result.recipe for result in study.results] == [[], *RECIPES]
        for result in study.results:
            expected = tinyreg.evaluate(fitted(result.recipe), VALIDATION, loss=LOSS)["loss"]
            assert result.score == pytest.approx(expected, rel=1e-5)
        assert study.best == RECIPES[0]
        assert study.test(VALIDATION)["loss"] == pytest.approx(min(scores(study)), rel=1e-5)

    def test_cross_validation_refits_on_all_rows(self):
        study = select(cv=3)
        assert tinyreg.equal(study.model[0].weight, fitted(study.best)[0].weight)
        assert not study.model.training

    def test_a_refit_stops_where_the_folds_did(self):
        result = select(cv=3, candidates=[reg.EarlyStopping(3)]).results[1]
        epochs = round(np.mean([history.best_epoch + 1 for history in result.histories]))
        assert tinyreg.equal(result.model[0].weight, fitted([], epochs)[0].weight)

    def test_a_refit_follows_a_plateau_schedule_without_validation(self):
        plateau = partial(optim.lr_scheduler.ReduceLROnPlateau, patience=0)
        model = select(cv=3, candidates=[], scheduler=plateau).model
        assert model[0].weight.norm() < fitted([])[0].weight.norm()

    def test_folds_are_stratified_or_keep_groups_whole(self):
        y, groups = np.repeat([0, 1], [54, 6]), np.arange(60) // 5
        for fold in select(data=(TRAIN[0], y), cv=3, epochs=1)._runner.splits.folds:
            assert y[fold.held_out].sum() == 2
        for fold in select(cv=3, groups=groups, epochs=1)._runner.splits.folds:
            assert not set(groups[fold.train]) & set(groups[fold.held_out])

    def test_one_row_in_each_fold(self):
        study = select(data=table(8, 0), cv=LeaveOneOut(), candidates=RECIPES[:1], epochs=3)
        assert study.results[1].versus(study.baseline)[1] > 0

    def test_scores_by_name_and_by_function_agree(self):
        def hits(output, target):
            return (output.argmax(1) == target).float().mean()

        named, own = select(scoring="accuracy"), select(scoring=hits, maximize=True)
        assert scores(named) == pytest.approx(scores(own))
        assert named.winner.score == max(scores(named))

    @pytest.mark.parametrize("loss", [LOSS, nn.BCEWithLogitsLoss(), nn.BCELoss()], ids=repr)
    def test_calibration_cools_an_overconfident_model(self, loss):
        def make_model():
            last = [nn.Sigmoid()] * isinstance(loss, nn.BCELoss)
            return nn.Sequential(*network()[:2], nn.Linear(16, 2 if loss is LOSS else 1), *last)

        raw, calibrated = (
            select(make_model, loss=loss, candidates=[], epochs=150, scoring=name).baseline
            for name in ("loss", "calibrated_loss")
        )
        assert calibrated.temperature > 1.5
        assert calibrated.score < min(raw.score, math.log(2))

    def test_a_shared_frozen_part_carries_nothing_between_trials(self):
        norm = nn.BatchNorm1d(8).requires_grad_(False)
        shared = select(lambda: nn.Sequential(norm, network()), cv=2, epochs=3)
        apart = select(lambda: nn.Sequential(copy.deepcopy(norm), network()), cv=2, epochs=3)
        assert scores(shared) == scores(apart)
        assert norm.training and not norm.running_mean.any()

    def test_a_loss_carries_nothing_between_trials(self):
        class Fading(nn.CrossEntropyLoss):
            calls = 0

            def forward(self, output, target):
                self.calls += 1
                return super().forward(output, target) / self.calls

        loss = Fading()
        forwards = select(loss=loss, epochs=3)
        backwards = select(loss=loss, epochs=3, candidates=RECIPES[::-1])
        assert scores(forwards)[1:] == scores(backwards)[:0:-1]
        assert forwards.test(VALIDATION) == backwards.test(VALIDATION)
        assert loss.calls == 0
        loss.lock = threading.Lock()
        with pytest.raises(TypeError, match="own copy of the loss"):
            select(loss=loss)

    def test_weights_that_ignore_the_seed_get_a_warning(self):
        def make_model():
            model = network()
            nn.init.constant_(model[0].bias, np.random.default_rng().random())
            return model

        with pytest.warns(UserWarning, match="will not start alike"):
            select(make_model, epochs=1)

    def test_the_name_still_slices_tensors(self):
        x = tinyreg.arange(6).reshape(2, 3)
        assert tinyreg.select(x, 1, 2).tolist() == [2, 5]
        assert tinyreg.select(input=x, dim=0, index=1).tolist() == [3, 4, 5]

    def test_a_study_can_be_pickled(self, study):
        assert repr(pickle.loads(pickle.dumps(study))) == repr(study)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"make_model": network()}, "its own model"),
            ({"make_model": lambda model=network(): model}, "same weights twice"),  # noqa: B008
            ({"optimizer": optim.SGD(network().parameters(), 0.1)}, "its own optimizer"),
            ({"candidates": [[nn.Dropout()]]}, "is a layer"),
            ({"cv": 3, "validation": VALIDATION}, "not both"),
            ({"cv": KFold(3), "groups": np.arange(60) % 2}, "both sides"),
            ({"cv": 3, "groups": [1, 2]}, "60 rows"),
            ({"validation": (VALIDATION[0][:, :3], VALIDATION[1])}, "shapes"),
            ({"data": (TRAIN[0], TRAIN[1] + 1)}, "labels must run from 0 to 1"),
            ({"data": TRAIN[0]}, "pair"),
            ({"scoring": "f_one"}, "one of"),
            ({"scoring": max}, "maximize"),
            ({"checkpoint": "unused", "seed": None}, "seed="),
            ({"cv": 2, "groups": ["a", None, "b"] * 20}, "missing"),
            ({"cv": 2, "groups": [1, np.nan, 2] * 20}, "missing"),
            ({"seed": 0.5}, "integer"),
            ({"repeats": 0}, "at least 1"),
        ],
    )
    @pytest.mark.filterwarnings("ignore:The groups parameter")
    def test_bad_arguments(self, options, message):
        with pytest.raises((TypeError, ValueError), match=message):
            select(**options)


class TestReport:
    def test_the_standard_error_is_that_of_the_paired_row_losses(self, study):
        first, second = (
            nn.CrossEntropyLoss(reduction="none")(
                tinyreg.tensor(result.outputs), tinyreg.tensor(VALIDATION[1])
            ).numpy()
            for result in (study.winner, study.baseline)
        )
        difference, error = study.winner.versus(study.baseline)
        assert difference == pytest.approx((first - second).mean(), rel=1e-4)
        assert error == pytest.approx((first - second).std() / math.sqrt(300), rel=0.25)

    def test_repeats_do_not_pass_for_more_rows(self, study):
        repeated = select(repeats=4)
        once, often = (s.results[1].versus(s.baseline)[1] for s in (study, repeated))
        assert often > 0.8 * once
        assert "300 rows and 4 runs" in " ".join(repeated.notes())

    def test_a_real_benefit_is_claimed_with_its_caveats(self, study):
        text = " ".join(repr(study).split())
        assert study.benefit
        assert "beats the baseline" in text and "optimistic" in text
        assert "L2's strength of 0.03 is the smallest" in text

    def test_a_lead_that_one_seed_gives_is_not_claimed(self):
        tinyreg.manual_seed(0)
        lucky_weight = network()[0].weight

        class Lucky(reg.Penalty):
            def start(self, site):
                super().start(site)
                site.state["on"] = float(tinyreg.equal(site.model[0].weight, lucky_weight))

            def value(self, weight):
                return (weight * weight).sum() / 2

            def penalty(self, site, forward):
                return super().penalty(site, forward) * site.state["on"]

        study = select(candidates=[Lucky(0.03)], n_jobs=1)
        assert study.best == [Lucky(0.03)] and not study.benefit
        assert "did not hold with new seeds" in study.notes()[0]

    def test_a_winner_inside_its_grid_has_no_warning(self):
        study = select(candidates=[reg.L2(strength) for strength in (1e-5, 0.03, 3.0)])
        assert study.best == [reg.L2(0.03)] and not study.warnings

    def test_a_recipe_that_changes_nothing_ties(self):
        study = select(candidates=[reg.L2(0.0)])
        assert [row.status for row in study.rows()] == ["best", "tied"]
        assert study.best == [] and "no detectable benefit" in repr(study)

    def test_noise_gives_no_claim_although_the_loss_falls(self):
        noise = partial(table, noise=1e9)
        studies = [select(data=noise(60, n), validation=noise(200, n + 50)) for n in range(10)]
        assert all(study.winner.score < study.baseline.score for study in studies)
        assert sum(study.benefit for study in studies) <= 1

    def test_noise_that_a_group_shares_does_not_beat_chance(self):
        def beats_chance(seed):
            x, y = (part.repeat(20, 0) for part in table(30, seed, noise=1e9))
            options = {"candidates": [reg.L2(0.1)], "epochs": 5, "batch_size": 100}
            return select(data=(x, y), cv=3, groups=np.arange(600) // 20, **options).beats_chance

        assert sum(map(beats_chance, range(40))) <= 5  # shuffling single rows passes 2 in 5

    @pytest.mark.parametrize("cv", [3, LeaveOneGroupOut()], ids=["folds", "one-out"])
    def test_a_signal_beats_chance_in_groups(self, cv):
        assert select(data=VALIDATION, cv=cv, groups=np.arange(300) % 9, epochs=3).beats_chance

    def test_a_score_may_be_undefined_on_some_folds(self):
        def recall(output, target):
            return sum(output[target == 1, 1].tolist()) / int(target.sum())

        data = TRAIN[0], np.arange(60) < 4
        study = select(data=data, cv=KFold(3), repeats=2, scoring=recall, maximize=True, epochs=2)
        assert "nan" not in repr(study)

    def test_one_held_out_row_tells_nothing(self):
        assert "too few rows" in select(validation=table(1, 0), epochs=1).notes()[0]

    def test_a_recipe_that_watches_its_score_is_pointed_out(self, study):
        assert "flatters" in repr(select(candidates=[reg.EarlyStopping(3)], epochs=2))
        assert "flatters" not in repr(study)

    def test_a_missing_package_is_named_with_its_fix(self, study, monkeypatch):
        for module in ("matplotlib.pyplot", "pandas", "PIL.Image"):
            monkeypatch.setitem(sys.modules, module, None)
        for package, call in [
            ("matplotlib", study.plot),
            ("matplotlib", study.winner.histories[0].plot),
            ("pandas", study.to_frame),
            ("pillow", lambda: tinyreg.transforms.ToPILImage()(tinyreg.rand(1, 2, 2))),
        ]:
            with pytest.raises(ImportError, match=f"pip install {package}"):
                call()

    def test_a_plot_tells_long_recipes_apart(self):
        recipes = [[reg.L2(1e-5)] * 7 + [reg.L1(strength)] for strength in (0.1, 0.2)]
        labels = select(candidates=recipes, epochs=1).plot(Figure().subplots()).get_yticklabels()
        assert len({label.get_text() for label in labels}) == 3

    def test_failures_are_reported_and_text_is_escaped(self):
        class Broken(reg.Penalty):
            def value(self, weight):
                raise KeyError("<script>")

        study = select(candidates=[Broken(1.0), reg.L2(1e6), *RECIPES])
        assert study.best == RECIPES[0]
        assert study.results[1].failure == "raised KeyError: '<script>'"
        assert study.results[2].failure.startswith("diverged")
        assert "&lt;script&gt;" in study._repr_html_() and "<script>" not in study._repr_html_()
        assert study.to_frame()["loss"].isna().tolist() == [False] * 4 + [True] * 2
        labels = study.plot(Figure().subplots()).get_yticklabels()
        assert labels[0].get_text() == "L2(0.03)" and "failed" in labels[-1].get_text()

    def test_test_columns_must_be_in_order(self):
        frame = pd.DataFrame(TRAIN[0], columns=list("abcdefgh"))
        study = select(data=(frame, TRAIN[1]), cv=2, epochs=1)
        with pytest.raises(ValueError, match="reorder"):
            study.test((frame.iloc[:, ::-1], TRAIN[1]))


class TestWorkers:
    @pytest.mark.parametrize("options", [{"n_jobs": 1}, {"n_jobs": 3}, {"capture": False}])
    def test_results_do_not_depend_on_how_trials_run(self, study, options):
        threads = tinyreg.get_num_threads()
        assert scores(select(**options)) == scores(study)
        assert tinyreg.get_num_threads() == threads

    @pytest.mark.parametrize(
        ("config", "capture", "here"),
        [
            ({"n_jobs": 1}, None, True),
            ({"n_jobs": 2}, None, False),
            ({"n_jobs": 2}, False, True),
            ({"n_jobs": 2, "prefer": "threads"}, None, False),
            ({"n_jobs": 2, "require": "sharedmem"}, False, True),
            ({"n_jobs": 2, "backend": "threading"}, False, False),
        ],
    )
    def test_joblib_may_be_configured(self, config, capture, here, monkeypatch):
        threads, train = set(), Problem.train

        def noted(*args):
            threads.add(threading.current_thread())
            return train(*args)

        monkeypatch.setattr(Problem, "train", noted)
        with joblib.parallel_config(**config):
            select(epochs=1, capture=capture)
        assert (threads == {threading.current_thread()}) == here

    @pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
    def test_by_default_trials_run_side_by_side(self, monkeypatch):
        meeting, train = threading.Barrier(2, timeout=20), Problem.train

        def in_pairs(*args):
            meeting.wait()
            return train(*args)

        monkeypatch.setattr(Problem, "train", in_pairs)
        assert not any(result.failure for result in select().results)

    def test_an_interruption_ends_the_trials_that_are_running(self, monkeypatch):
        running, ended, train = threading.Event(), threading.Event(), Problem.train

        def interrupted(self, candidate, fold):
            if candidate.regularizers:
                running.wait(20)
                raise KeyboardInterrupt
            running.set()
            train(self, candidate, fold)
            ended.set()

        monkeypatch.setattr(Problem, "train", interrupted)
        with pytest.raises(KeyboardInterrupt):
            select(candidates=RECIPES[:1], epochs=10**9, n_jobs=2)
        assert ended.wait(20)

    def test_long_studies_of_your_own_code_use_processes(self, monkeypatch, tmp_path):
        class Net(nn.Linear):
            def forward(self, x):
                (tmp_path / str(os.getpid())).touch()
                return super().forward(x)

        short = select(partial(Net, 8, 2), epochs=2, n_jobs=2)
        assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
        monkeypatch.setattr("tinyreg.selection.running.runner.STEPS_WORTH_PROCESSES", 0)
        assert scores(select(partial(Net, 8, 2), epochs=2, n_jobs=2)) == scores(short)
        assert len(list(tmp_path.iterdir())) > 1

    def test_a_progress_bar_in_a_worker_leaks_no_semaphore(self):
        job = "from tinyreg.training.progress import Progress; Progress(1, '', True).update(1, {})"
        script = (
            "from multiprocessing import get_context\n"
            f"with get_context('spawn').Pool(1) as pool: pool.apply(exec, [{job!r}])"
        )
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT)
        assert b"1/1" in done.stderr and b"leaked" not in done.stderr

    def test_a_cluster_survives_the_loss_of_a_worker(self, study, tmp_path):
        from distributed import Client, LocalCluster

        parent, killed = os.getpid(), tmp_path / "killed"

        def make_model():
            if os.getpid() != parent:
                log = tmp_path / f"worker-{os.getpid()}"
                if log.exists() and not killed.exists():  # in its second trial
                    killed.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                log.touch()
            return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))

        workers = {"n_workers": 2, "threads_per_worker": 1, "local_directory": tmp_path}
        with (
            LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers) as cluster,
            Client(cluster),
            joblib.parallel_config(backend="dask"),
        ):
            spread = select(make_model)
        assert killed.exists() and len(list(tmp_path.glob("worker-*"))) >= 2
        assert scores(spread) == scores(study)

    def test_a_cluster_of_one_thread_is_used_until_it_gives_up(self, tmp_path):
        import dask
        from distributed import Client, LocalCluster

        parent = os.getpid()

        def make_model():
            if os.getpid() != parent:
                os._exit(1)
            return nn.Linear(8, 2)

        workers = {"n_workers": 1, "threads_per_worker": 1, "local_directory": tmp_path}
        with (
            dask.config.set({"distributed.scheduler.allowed-failures": 0}),
            LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers) as cluster,
            Client(cluster),
            joblib.parallel_config(backend="dask"),
            pytest.raises(RuntimeError, match="allowed-failures"),
        ):
            select(make_model, epochs=1)

    def test_a_cluster_without_workers_is_not_awaited_for_ever(self, monkeypatch, tmp_path):
        from distributed import Client, LocalCluster

        monkeypatch.setattr("tinyreg.selection.running.cluster.PATIENCE", 0)
        workers = {"n_workers": 0, "local_directory": tmp_path}
        with (
            LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers) as cluster,
            Client(cluster),
            joblib.parallel_config(backend="dask", wait_for_workers_timeout=0.1),
            pytest.raises(TimeoutError, match="no worker"),
        ):
            select(epochs=1)

    @pytest.mark.parametrize(("n_jobs", "alone"), [(None, True), (2, False)])
    def test_inside_a_worker_the_other_cores_are_left_alone(self, n_jobs, alone, monkeypatch):
        threads, train = set(), Problem.train

        def noted(*args):
            threads.add(threading.get_ident())
            return train(*args)

        def outer():
            select(epochs=1, n_jobs=n_jobs)
            return threading.get_ident()

        monkeypatch.setattr(Problem, "train", noted)
        callers = joblib.Parallel(2, prefer="threads")([joblib.delayed(outer)()])
        assert (threads == set(callers)) == alone


class TestCheckpoint:
    @pytest.fixture
    def trained(self, monkeypatch):
        names, train = [], Problem.train

        def counted(self, candidate, fold):
            names.append(candidate.name)
            return train(self, candidate, fold)

        monkeypatch.setattr(Problem, "train", counted)
        return names

    def test_an_interrupted_study_continues(self, study, trained, tmp_path):
        class Interrupt(reg.Regularizer):
            def start_epoch(self, site):
                if site.epoch == 10:
                    raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            select(candidates=[*RECIPES[:2], Interrupt()], checkpoint=tmp_path, n_jobs=1)
        trained.clear()
        resumed = select(checkpoint=tmp_path)
        assert trained == ["Dropout(0.3)"]
        assert repr(resumed) == repr(study)
        assert repr(resumed.winner.histories) == repr(study.winner.histories)
        assert tinyreg.equal(resumed.model[0].weight, study.model[0].weight)

    @pytest.mark.parametrize(
        "change",
        [
            {"seed": 1},
            {"epochs": 3},
            {"batch_size": 10},
            {"data": (TRAIN[0], 1 - TRAIN[1])},
            {"validation": table(300, 2)},
            {"optimizer": lambda params: optim.SGD(params, lr=0.2)},
            {"scheduler": partial(optim.lr_scheduler.StepLR, step_size=1)},
            {"loss": nn.CrossEntropyLoss(label_smoothing=0.1)},
            {"make_model": lambda: nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))},
        ],
        ids=lambda change: next(iter(change)),
    )
    def test_another_study_reuses_nothing(self, change, trained, tmp_path):
        options = {"checkpoint": tmp_path, "candidates": [], "epochs": 2}
        for again in ({}, {}, change):
            select(**options | again)
        assert trained == ["none", "none"]

    def test_a_new_release_reuses_the_trials(self, trained, tmp_path, monkeypatch):
        for version in ("0.1.0", "0.9.0"):
            monkeypatch.setattr(tinyreg, "__version__", version)
            select(checkpoint=tmp_path, candidates=[], epochs=2)
        assert trained == ["none"]

    def test_a_damaged_file_is_replaced(self, study, tmp_path):
        select(checkpoint=tmp_path)
        next(tmp_path.iterdir()).write_bytes(b"half a file")
        assert scores(select(checkpoint=tmp_path)) == scores(study)

    def test_a_digest_sees_code_and_what_it_refers_to(self):
        def made(source):
            scope = {"__name__": "script", "nn": nn}
            exec(source, scope)
            return digest(scope["Net"]())

        source = "k = 2\nclass Net(nn.Module):\n  def forward(self, x): return x * k + 1"
        variants = source, source.replace("2", "3"), source.replace("+", "-")
        assert made(source) == made(source) and len(set(map(made, variants))) == 3
        assert digest(model := network()) == digest(copy.deepcopy(model))

    @pytest.mark.parametrize("use", ["lambda: own.part.k", "functools.cache(lambda: own.part.k)"])
    def test_a_digest_looks_into_packages_and_caches(self, use):
        own = types.ModuleType("own")
        own.part, own.own = types.ModuleType("own.part"), own
        function = eval(use, {"__name__": "script", "own": own, "functools": functools})
        own.part.k = 1
        before = digest(function)
        own.part.k = 2
        assert digest(function) != before

    def test_another_process_finds_the_same_trials(self, tmp_path):
        script = (
            "import sys, tinyreg; from tinyreg import nn, optim, regularizers as reg\n"
            "class Net(nn.Linear):\n  def forward(self, x): return super().forward(x) * 2\n"
            "data = [[0.0], [1.0]], [0.0, 1.0]\n"
            "tinyreg.select(lambda: Net(1, 1), data, validation=data, loss=nn.MSELoss(), epochs=1,"
            "optimizer=optim.SGD, candidates=[reg.L2(0.1)], seed=0, checkpoint=sys.argv[1],"
            "scheduler=lambda o: optim.lr_scheduler.LambdaLR(o, lambda epoch: 0.5))"
        )
        for _ in range(2):
            subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=ROOT)
        assert len(list(tmp_path.iterdir())) == 2
