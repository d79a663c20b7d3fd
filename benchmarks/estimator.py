"""`MLPClassifier` against scikit-learn's at equal settings: one network, Adam, fixed epochs."""

import warnings

import harness
from sklearn import datasets, neural_network
from threadpoolctl import threadpool_limits

# rows, columns, hidden layers, batch size, epochs, and the rows to predict, if that is timed
WORKLOADS = {
    "fit 200 × 64, layers 128-128, batches of 20": (200, 64, (128, 128), 20, 40, None),
    "fit 300 × 30, scikit-learn's default layer and batch": (300, 30, (100,), 200, 200, None),
    "fit 2,000 × 64, scikit-learn's default layer and batch": (2000, 64, (100,), 200, 40, None),
    "fit 10,000 × 100, layers 256-256, batches of 200": (10000, 100, (256, 256), 200, 2, None),
    "predict 1 × 30, layer 100": (300, 30, (100,), 200, 1, 1),
    "predict 300 × 30, layer 100": (300, 30, (100,), 200, 1, 300),
    "predict 10,000 × 100, layers 256-256": (10000, 100, (256, 256), 200, 1, 10000),
}


def measure(contestant, workload):
    rows, columns, layers, batch_size, epochs, predicted = workload
    x, y = datasets.make_classification(rows, columns, n_informative=9, n_classes=5, random_state=0)
    settings = {
        "hidden_layer_sizes": layers,
        "activation": "relu",
        "alpha": 1e-4,
        "batch_size": batch_size,
        "learning_rate": "constant",
        "learning_rate_init": 1e-3,
        "max_iter": epochs,
        "random_state": 0,
    }
    if contestant == "tinyreg":
        from tinyreg.sklearn import MLPClassifier

        model = MLPClassifier(regularizers=[], cv=None, encode=False, **settings)
    else:
        precision, threads = contestant.split(":")
        x = x.astype(precision)
        threadpool_limits(int(threads))
        warnings.simplefilter("ignore")  # it has not converged
        model = neural_network.MLPClassifier(n_iter_no_change=epochs, **settings)
    if predicted:
        model.fit(x, y)
        return harness.best_time(lambda: model.predict_proba(x[:predicted]), seconds=0.02)
    seconds = harness.best_time(lambda: model.fit(x, y), seconds=0, rounds=2)
    assert model.n_iter_ == epochs
    return seconds


if __name__ == "__main__":
    peers = {
        f"scikit-learn on {precision}": [f"{precision}:{n}" for n in sorted({1, harness.CORES})]
        for precision in ("float64", "float32")
    }
    harness.main(measure, WORKLOADS, peers)
