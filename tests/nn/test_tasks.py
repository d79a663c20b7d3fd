"""The task that a loss function declares also holds for its module and its wrappers."""

import functools

import pytest

from tinyreg import nn
from tinyreg.nn import functional as F
from tinyreg.nn.tasks import task_of


@pytest.mark.parametrize(
    ("module", "function", "task"),
    [
        (nn.CrossEntropyLoss, F.cross_entropy, "classes"),
        (nn.NLLLoss, F.nll_loss, "classes"),
        (nn.MultiMarginLoss, F.multi_margin_loss, "classes"),
        (nn.BCEWithLogitsLoss, F.binary_cross_entropy_with_logits, "logits"),
        (nn.BCELoss, F.binary_cross_entropy, "probabilities"),
        (nn.MSELoss, F.mse_loss, "regression"),
        (nn.L1Loss, F.l1_loss, "regression"),
        (nn.SmoothL1Loss, F.smooth_l1_loss, "regression"),
        (nn.HuberLoss, F.huber_loss, "regression"),
        (nn.PoissonNLLLoss, F.poisson_nll_loss, "regression"),
        (nn.KLDivLoss, F.kl_div, None),
    ],
)
def test_every_form_of_a_loss_has_its_task(module, function, task):
    subclass = type("Mine", (module,), {"__module__": __name__})
    wrapper = functools.wraps(function)(lambda *args: function(*args))
    for loss in (function, module(), subclass(), wrapper, functools.partial(function)):
        assert task_of(loss) == task


def test_a_users_loss_has_no_task_whatever_its_name():
    def mse_loss(output, target):
        return (output - target).abs().mean()

    assert task_of(mse_loss) is None
