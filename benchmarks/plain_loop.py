"""A hand-written zero_grad, backward, step loop, beside PyTorch's."""

import harness
from networks import SMALL


def measure(contestant, workload):
    T = harness.framework(contestant)
    model, optimizer = workload.build(T)
    criterion = T.nn.CrossEntropyLoss()
    x, y = (T.from_numpy(array).split(workload.batch) for array in workload.data())

    def epoch():
        for inputs, labels in zip(x, y, strict=True):
            optimizer.zero_grad()
            criterion(model(inputs), labels).backward()
            optimizer.step()

    return harness.best_time(epoch) / workload.batches


if __name__ == "__main__":
    harness.main(measure, {str(w): w for w in SMALL}, {"PyTorch": harness.TORCH})
