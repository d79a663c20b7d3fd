"""`predict` and `evaluate` on arrays, beside the few lines that do the same in PyTorch."""

import harness
from networks import SMALL, WIDE


def measure(contestant, case):
    (workload, scored), T = case, harness.framework(contestant)
    model, loss = workload.build(T)[0], T.nn.CrossEntropyLoss()
    x, y = workload.data()

    def by_hand():
        model.eval()
        with T.no_grad():
            output = model(T.from_numpy(x))
            if scored:
                labels = T.from_numpy(y)
                return loss(output, labels).item(), (
                    output.argmax(1) == labels
                ).float().mean().item()

    def built_in():
        return T.evaluate(model, (x, y), loss=loss) if scored else T.predict(model, x)

    return harness.best_time(built_in if contestant == "tinyreg" else by_hand, seconds=0.02)


if __name__ == "__main__":
    cases = {
        f"`{name}`, {'-'.join(map(str, workload.widths))}, {rows:,} × {workload.widths[0]}": (
            workload._replace(batch=rows, batches=1),
            name == "evaluate",
        )
        for workload, sizes in ((SMALL[3], (1, 100, 100_000)), (WIDE[0], (1, 10_000)))
        for rows in sizes
        for name in ("predict", "evaluate")
    }
    harness.main(measure, cases, {"PyTorch": harness.TORCH})
