"""Checks of labels, written as kernels so that they also run when a step is replayed."""

from tinyreg.jit.compiler import Array, kernel


@kernel
def refuse_marks(labels: Array, classes: int) -> None:
    for i in range(labels.size):
        if not 0 <= labels[i] < classes:
            raise ValueError(
                "a label outside the classes came after LabelSmoothing was recorded without any: "
                "pass nn.CrossEntropyLoss(ignore_index=...) itself as the loss, or capture=False"
            )
