"""`History`: what `fit` measured in each epoch."""

import math
from typing import Any

from tinyreg.utils._optional import optional


class History(dict[str, list[float]]):
    """Lists with a value per epoch, by name. `pandas.DataFrame(history)` makes it a frame.

    `captured` says whether steps were replayed from a tape, and `capture_obstacle` why not.
    """

    captured: bool = False
    capture_obstacle: str | None = None
    kept_epoch: int | None = None  # whose weights early stopping put back

    @property
    def epochs(self) -> int:
        """How many epochs finished."""
        return len(self.get("train_loss", ()))

    @property
    def best_epoch(self) -> int | None:
        """The index of the epoch that early stopping kept, or of the lowest validation loss."""
        if self.kept_epoch is not None:
            return self.kept_epoch
        losses = self.get("validation_loss", [])
        finite = [epoch for epoch, loss in enumerate(losses) if math.isfinite(loss)]
        return min(finite, key=losses.__getitem__, default=None)

    def add(self, row: dict[str, float]) -> None:
        """Append an epoch."""
        for name, value in row.items():
            self.setdefault(name, []).append(value)

    def table(self, max_rows: int = 20) -> str:
        """The history as text. A long one shows evenly spaced epochs, the best and the last."""
        best, step = self.best_epoch, math.ceil(self.epochs / max_rows) or 1
        shown = [e for e in range(self.epochs) if e % step == 0 or e in (best, self.epochs - 1)]
        widths = {name: max(len(name), 9) for name in self}
        lines = ["epoch  " + "  ".join(name.rjust(width) for name, width in widths.items())]
        for epoch in shown:
            cells = "  ".join(f"{self[name][epoch]:{width}.4g}" for name, width in widths.items())
            lines.append(f"{epoch:5}  {cells}{'  <- best' if epoch == best else ''}")
        status = "yes" if self.captured else f"no, because {self.capture_obstacle}"
        return "\n".join([*lines, f"captured: {status}"])

    def __repr__(self) -> str:
        return self.table()

    def plot(self, *names: str, ax: Any = None) -> Any:
        """Draw curves, by default the losses, and mark the best epoch. Returns the axes."""
        if ax is None:
            _, ax = optional("matplotlib.pyplot").subplots()
        for name in names or [name for name in ("train_loss", "validation_loss") if name in self]:
            ax.plot(self[name], label=name.replace("_", " "))
        if self.best_epoch is not None:
            ax.axvline(self.best_epoch, color="gray", linestyle=":", label="best epoch")
        ax.set_xlabel("epoch")
        ax.legend()
        return ax
