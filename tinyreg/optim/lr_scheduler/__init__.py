"""Schedules for the learning rate. Call a scheduler's `step` after the optimizer's."""

from tinyreg import _absent
from tinyreg.optim.lr_scheduler.base import ChainedScheduler, LRScheduler, SequentialLR
from tinyreg.optim.lr_scheduler.cycles import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from tinyreg.optim.lr_scheduler.decays import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from tinyreg.optim.lr_scheduler.plateau import ReduceLROnPlateau

_LRScheduler = LRScheduler

_absent.explain(__name__)
