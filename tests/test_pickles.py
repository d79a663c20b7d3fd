"""Pickles of earlier releases open, and give the results that they gave then.

`python -m tests.test_pickles`, run on a release, writes its fixture. Never write one again.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinyreg
from tinyreg import distributions, nn, optim, transforms
from tinyreg import regularizers as reg
from tinyreg.sklearn import MLPClassifier, MLPRegressor

FIXTURES = Path(__file__).parent / "fixtures"
X = np.sin(np.arange(480, dtype=np.float32) ** 2).reshape(30, 16)
Y, LOSS = np.arange(30) % 3, nn.CrossEntropyLoss()
TABLE = np.array(
    [
        [a, None if b > 0.8 else b, "xyz"[y], 1, c > 0]
        for (a, b, c), y in zip(X[:, :3], Y, strict=True)
    ],
    object,
)


def network():
    return nn.Sequential(nn.Linear(16, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3))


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


@pytest.mark.parametrize("release", ["0.1.0"])
@pytest.mark.parametrize("name", USES)
def test_an_old_pickle_opens_and_works(release, name):
    content, expected = pickle.loads((FIXTURES / f"{release}.pickle").read_bytes())[name]
    assert_allclose(USES[name](pickle.loads(content)), expected, rtol=1e-4, atol=1e-6)


if __name__ == "__main__":
    from tests.test_pickles import objects  # so that `network` is pickled under this file's name

    contents = {name: pickle.dumps(value) for name, value in objects().items()}
    saved = {name: (old, USES[name](pickle.loads(old))) for name, old in contents.items()}
    with (FIXTURES / f"{tinyreg.__version__}.pickle").open("xb") as file:
        pickle.dump(saved, file)
