"""Pickles of earlier releases open, and give the results that they gave then.

`python -m tests.test_pickles`, run on a release, writes its fixtures. Never write one again.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinyreg
from tests.pickled_objects import KINDS, LOSS, X, Y, network, pickled
from tinyreg import distributions, nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.sklearn import MLPClassifier, MLPRegressor

FIXTURES, RELEASES = Path(__file__).parent / "fixtures", ["0.1.0", "0.2.0", "0.3.0", "0.4.0"]
TABLE = np.array(
    [
        [a, None if b > 0.8 else b, "xyz"[y], 1, c > 0]
        for (a, b, c), y in zip(X[:, :3], Y, strict=True)
    ],
    object,
)


def train(model, optimizer, recipe):
    options = {"loss": LOSS, "epochs": 2, "seed": 0}
    return tinyreg.fit(model, (X, Y), optimizer=optimizer, regularizers=recipe, **options)


def a_run(kind, recipe):
    model = network()
    train(model, optimizer := kind(model.parameters()), recipe)
    return model, optimizer, recipe


def objects():
    warp = reg.Augment(transforms.ElasticTransform(2.0, 1.0), (1, 4, 4))
    small = {"hidden_layer_sizes": (2,), "max_iter": 3, "cv": 2}
    namespaces = (tinyreg, tinyreg.Tensor, nn, nn.functional, optim, reg, transforms, distributions)
    return {
        "run": a_run(optim.AdamW, [reg.L2(0.1), reg.Dropout(0.2), reg.EMA(), warp]),
        "averaged run": a_run(optim.ASGD, []),
        "sparse run": a_run(optim.SparseAdam, []),
        "cell": nn.GRUCell(16, 2),
        "classifier": MLPClassifier(**small).fit(TABLE, Y),
        "regressor": MLPRegressor(**small).fit(TABLE, X[:, :2]),
        "unencoded": MLPRegressor(encode=False, regularizers=[], **small).fit(X, Y),
        "study": tinyreg.select(
            network, (X, Y), loss=LOSS, optimizer=optim.Adam, candidates=[[warp]], cv=2, epochs=1
        ),
        "names": [
            value
            for namespace in namespaces
            for name, value in vars(namespace).items()
            if name[0] != "_" and getattr(value, "__name__", None) == name and is_pickled(value)
        ],
    }


def is_pickled(value):
    try:
        return pickle.loads(pickle.dumps(value)) is value
    except (pickle.PicklingError, TypeError, AttributeError):
        return False


USES = {
    **dict.fromkeys(["run", "averaged run", "sparse run"], lambda run: train(*run)["train_loss"]),
    "cell": lambda cell: cell(tinyreg.tensor(X)).detach().numpy(),
    "classifier": lambda estimator: estimator.predict_proba(TABLE),
    "regressor": lambda estimator: estimator.predict(TABLE),
    "unencoded": lambda estimator: estimator.predict(X),
    "study": lambda study: study.test((X, Y))["loss"],
    "names": lambda names: sum(map(callable, names)),
}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", USES)
def test_an_old_pickle_opens_and_works(release, name):
    content, expected = pickle.loads((FIXTURES / f"{release}.pickle").read_bytes())[name]
    assert_allclose(USES[name](pickle.loads(content)), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("kind", KINDS)
def test_old_pickles_of_every_kind_open_and_work(release, kind):
    content, expected = pickle.loads((FIXTURES / f"{release}-wide.pickle").read_bytes())[kind]
    assert_allclose(KINDS[kind][1](pickle.loads(content)), expected, rtol=1e-4, atol=1e-6)


def write(name, contents, uses):
    saved = {key: (old, uses[key](pickle.loads(old))) for key, old in contents.items()}
    with (FIXTURES / f"{name}.pickle").open("xb") as file:
        pickle.dump(saved, file)


if __name__ == "__main__":
    write(tinyreg.__version__, {key: pickle.dumps(x) for key, x in objects().items()}, USES)
    uses = {kind: use for kind, (_, use) in KINDS.items()}
    write(f"{tinyreg.__version__}-wide", {kind: pickled(kind) for kind in KINDS}, uses)
