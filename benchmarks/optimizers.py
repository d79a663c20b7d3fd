"""A step of each optimizer and scheduler, over PyTorch's at its fastest setting."""

import functools
import inspect
import warnings

import ratios
import torch

import tinyreg

SHAPES = {
    "small": [(24, 13), (24,), (24, 24), (24,), (3, 24), (3,)],
    "large": [(900, 700), (900,), (900, 900), (900,), (30, 900), (30,)],
}
PLAIN = "SGD Adam AdamW Adamax NAdam RAdam Adagrad Adadelta RMSprop Rprop ASGD"
OPTIMIZERS = {name: {} for name in PLAIN.split()} | {
    "SGD, Nesterov": {"momentum": 0.9, "nesterov": True, "weight_decay": 1e-4},
    "Adam, AMSGrad": {"amsgrad": True},
    "RMSprop, centered": {"centered": True, "momentum": 0.9},
    "SparseAdam": {},
    "LBFGS": {"max_iter": 5, "history_size": 5, "tolerance_grad": 0, "tolerance_change": 0},
}
SCHEDULERS = {
    "LambdaLR": (lambda epoch: 1 / (1 + epoch),),
    "MultiplicativeLR": (lambda epoch: 0.9999,),
    "StepLR": (1000,),
    "MultiStepLR": ([30, 80],),
    "ExponentialLR": (0.9999,),
    "ConstantLR": (0.5, 10**7),
    "LinearLR": (0.5, 1, 10**7),
    "PolynomialLR": (10**7,),
    "CosineAnnealingLR": (10**7,),
    "CosineAnnealingWarmRestarts": (10,),
    "OneCycleLR": (0.1, 10**7),
    "CyclicLR": (0.01, 0.1),
    "ReduceLROnPlateau": (),
    "SequentialLR": ([10],),
    "ChainedScheduler": (),
}


def optimizer_step(T, name, size, **implementation):
    weights = [T.randn(shape, requires_grad=True) for shape in SHAPES[size]]
    for weight in weights:
        weight.grad = T.randn_like(weight)
        if name == "SparseAdam":  # a batch has looked up a tenth of the rows
            weight.grad[T.arange(len(weight)) % 10 > 0] = 0
            weight.grad = weight.grad.to_sparse(1) if T is torch else weight.grad
    optimizer = getattr(T.optim, name.split(",")[0])(weights, **OPTIMIZERS[name], **implementation)

    def closure():
        optimizer.zero_grad()
        (loss := sum(((w - T.rand(())) ** 2 * w.cos()).mean() for w in weights)).backward()
        return loss

    return functools.partial(optimizer.step, closure) if name == "LBFGS" else optimizer.step


def scheduler_step(T, name):
    kinds, arguments = T.optim.lr_scheduler, SCHEDULERS[name]
    optimizer = T.optim.SGD([T.zeros(1, requires_grad=True)], lr=0.1, momentum=0.9)
    if name in ("SequentialLR", "ChainedScheduler"):
        parts = [kinds.LinearLR(optimizer), kinds.CosineAnnealingLR(optimizer, 10**7)]
        scheduler = getattr(kinds, name)(*[optimizer] * len(arguments), parts, *arguments)
    else:
        scheduler = getattr(kinds, name)(optimizer, *arguments)
    return functools.partial(scheduler.step, *[1.0] * (name == "ReduceLROnPlateau"))


def contestants(name, size):
    if name in SCHEDULERS:
        pair = scheduler_step(tinyreg, name), scheduler_step(torch, name)
        return {"step": pair} if size == "small" else {}
    known = inspect.signature(getattr(torch.optim, name.split(",")[0])).parameters
    ways = [{}, *({way: True} for way in ("foreach", "fused") if way in known)]
    times = ratios.best_times([optimizer_step(torch, name, size, **way) for way in ways], 0.002)
    return {"step": (optimizer_step(tinyreg, name, size), min(times, key=times.get))}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # PyTorch's schedulers expect an optimizer's step before theirs
    ratios.report([*OPTIMIZERS, *SCHEDULERS], contestants, ratios.parser().parse_args())
