"""The parts from which training loops are put together: see `Plan`."""

import collections
import contextlib
import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import tinyreg
from tinyreg import autograd, distributions, func, nn, optim
from tinyreg.utils.checkpoint import checkpoint

ROWS, WIDTH, STEPS = 20, 18, 9


def named(*functions, **more):
    return {function.__name__: function for function in functions} | more


# Models


class Swish(autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        gate = (x * weight).sigmoid()
        ctx.save_for_backward(x, weight, gate)
        ctx.one = 1
        return x * gate, gate

    @staticmethod
    def backward(ctx, grad, gate_grad):
        x, weight, gate = ctx.saved_tensors
        inner = (grad * x + gate_grad) * gate * (ctx.one - gate)
        return grad * gate + inner * weight, inner * x


class Reversed(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return grad.neg_()


class Overwrites(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return ctx.saved_tensors[0].mul_(2) * grad


class Masks(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx._mask = x > 0
        ctx.save_for_backward(x)
        return x * ctx._mask

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx._mask


class Recomputes(autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return (x * weight).sin()

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        with tinyreg.enable_grad():
            x = x.detach().requires_grad_()
            return autograd.grad((x * weight).sin(), (x, weight), grad)


def accumulates(net, h):
    total = tinyreg.tensor([0.5] * WIDTH)
    total += h.sum(0)
    steps = tinyreg.arange(WIDTH).float().mul_(0.5)
    return h + 0.01 * total * steps


def assigns(net, h):
    out = tinyreg.zeros(h.shape[0], WIDTH)
    out[:, 1:] = h[:, :-1]
    return out.relu_() + h


def averages(net, h):
    with tinyreg.no_grad():
        net.centre.lerp_(h.sum(0), 0.01)
    return h - net.centre


def differentiates(net, h):
    with tinyreg.enable_grad():
        h = h.detach().requires_grad_()
        return autograd.grad(net.shared(h).tanh().sum(), h, create_graph=True)[0]


BLOCKS = named(
    accumulates,
    assigns,
    averages,
    differentiates,
    shared=lambda net, h: net.shared(net.shared(h).tanh()),
    tied=lambda net, h: h @ net.first.weight.t(),
    dropout=lambda net, h: net.dropout(h),
    norm=lambda net, h: net.norm(h),
    noise=lambda net, h: h + 0.1 * tinyreg.randn_like(h),
    gated=lambda net, h: h * h.softmax(1) + h,
    function=lambda net, h: Swish.apply(h, net.gain)[0],
    masks=lambda net, h: Masks.apply(h),
    reversed=lambda net, h: Reversed.apply(h),
    recomputes=lambda net, h: Recomputes.apply(h, net.gain),
    checkpoint=lambda net, h: checkpoint(net.shared, h),
    detached=lambda net, h: h + h.detach().sin(),
    recurrent=lambda net, h: net.lstm(h[:, None])[0][:, 0],
)


class Pair(NamedTuple):
    mean: tinyreg.Tensor
    spread: tinyreg.Tensor


@dataclasses.dataclass
class Result:
    scores: tinyreg.Tensor
    rest: list


class Fields(collections.OrderedDict):
    def __init__(self, **fields):
        super().__init__(fields)
        vars(self).update(fields)


def untracked_view(net, h):
    with tinyreg.no_grad():
        return h[1:]


HEADS = named(
    untracked_view,
    one=lambda net, h: net.last(h),
    saved=lambda net, h: net.last(h).tanh(),
    scalar=lambda net, h: h.square().mean(),
    dependent=lambda net, h: (net.last(h).sigmoid(), h),
    apart=lambda net, h: [net.last(h).exp(), net.shared(h).tanh()],
    twice=lambda net, h: (h, h),
    halves=lambda net, h: h.tanh().chunk(2, 1),
    view=lambda net, h: h.tanh().t()[1:],
    overlapping=lambda net, h: (h, h[:, 0]),
    expanded=lambda net, h: h[:, :1].expand(-1, 3),
    alias=lambda net, h: Reversed.apply(h),
    ports=lambda net, h: Swish.apply(h, net.gain),
    weight=lambda net, h: (h, net.gain),
    constants=lambda net, h: (h, h.argmax(1), tinyreg.zeros(2), None, 3),
    dict=lambda net, h: {"a": h.sin(), "b": {"c": h.detach() * 2}},
    pair=lambda net, h: Pair(net.last(h), h.exp()),
    result=lambda net, h: Result(h.cos(), [net.last(h)]),
    fields=lambda net, h: Fields(scores=h.cos()),
    normal=lambda net, h: distributions.Normal(h, h.sigmoid() + 1, validate_args=False),
)


def used_twice(x):
    return x * x.cos() + x


ENTRIES = named(
    used_twice,
    plain=lambda x: x,
    transposed=lambda x: x.t().sin().t(),
    summed=lambda x: x.sum(0).expand(x.shape).sin(),
    overwritten=Overwrites.apply,
    flipped=lambda x: x.t().clone().t(),
    function=lambda x: Swish.apply(x, x)[0],
    edited=lambda x: x.mul_(0.5),
)


class Net(nn.Module):
    def __init__(self, entry, blocks, head):
        super().__init__()
        self.entry, self.blocks, self.head = entry, blocks, head
        self.first, self.shared = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.last, self.lstm = nn.Linear(WIDTH, 3), nn.LSTM(WIDTH, WIDTH)
        self.dropout, self.norm = nn.Dropout(0.3), nn.BatchNorm1d(WIDTH)
        self.gain, self.codes = nn.Parameter(tinyreg.rand(WIDTH)), nn.Embedding(4, WIDTH)
        self.register_buffer("centre", tinyreg.zeros(WIDTH))

    def forward(self, x, other=None, *, scale=1.0, terms=(), more=None):
        h = self.first(self.entry(x)).tanh() * (float(scale) + sum(terms))
        for block in self.blocks:
            h = block(self, h)
        if other is not None:
            h = h * other
        if more is not None:
            h = h + self.codes(more["codes"]) * more["parts"][0]
        return self.head(self, h)


# Batches: each function returns the arguments of a call.


def rows(count=ROWS):
    return tinyreg.randn(count, WIDTH)


def read_only(loop):
    array = rows().numpy()
    array.flags.writeable = loop.step % 4 < 3
    return [tinyreg.from_numpy(array)], {}


def nested(loop):
    codes = tinyreg.randint(4, (ROWS,)) + 9 * (loop.step == 6)  # once, an index is out of range
    return [], {"x": rows(), "more": {"codes": codes, "parts": [rows().requires_grad_()]}}


def same_twice(loop):
    x = loop.encoded()
    return [x, x if loop.step % 4 < 3 else loop.encoded()], {}


def overlapping(loop):
    x = loop.encoded(ROWS + 1)
    return [x[1:], x[:-1]], {}


def carried(loop):
    return [rows(), tinyreg.ones(()) * loop.carry], {}


BATCHES = named(
    read_only,
    nested,
    same_twice,
    overlapping,
    carried,
    plain=lambda loop: ([rows()], {}),
    leaf=lambda loop: ([rows().requires_grad_()], {}),
    encoded=lambda loop: ([loop.encoded()], {}),
    projected=lambda loop: ([loop.net.shared(loop.encoded())], {}),
    broadcast=lambda loop: ([loop.encoded() + loop.shift, loop.shift], {}),
    strided=lambda loop: ([tinyreg.randn(WIDTH, 2 * ROWS).t()[::2]], {}),
    repeated=lambda loop: ([loop.encoded(1).expand(ROWS, -1)], {}),
    shorter=lambda loop: ([rows(ROWS if loop.step % 3 else 7)], {}),
    empty=lambda loop: ([rows(0)], {}),
    own_weight=lambda loop: ([rows(), loop.net.gain if loop.step > 4 else loop.shift], {}),
    weights_view=lambda loop: ([loop.net.shared.weight.t()], {}),
    numpy_number=lambda loop: ([rows()], {"scale": np.float32(1 + loop.step // 6)}),
    new_objects=lambda loop: ([rows()], {"terms": frozenset([loop.step // 6])}),
)


# What a step does with the model


def tensors_in(value):
    if isinstance(value, tinyreg.Tensor):
        return [value]
    value = vars(value) if hasattr(value, "__dict__") else value
    parts = value.values() if isinstance(value, dict) else value
    if not isinstance(value, dict | tuple | list):
        return []
    return [tensor for part in parts for tensor in tensors_in(part)]


def total(outputs):
    return sum((y * (1.3 + i)).sin().sum() for i, y in enumerate(outputs)) / 50


def plain(loop):
    total(loop.call()).backward()


def only_first(loop):
    total(loop.call()[:1]).backward()


def one_by_one(loop):
    for y in loop.call():
        loop.attempt(y.sum().backward)


def seeded(loop):
    y = loop.call()[0]
    y.backward(seed := tinyreg.randn(y.shape[::-1]).permute(*range(y.ndim)[::-1]))
    loop.kept.append(seed)


def two_calls(loop):
    total(loop.call() + loop.call()).backward()


def with_penalty(loop):
    early = loop.net.first.weight.abs().sum()
    outputs = loop.call()
    late = [*loop.net.parameters(), *loop.inputs]
    (early + total(outputs) + total(late)).backward()


def accumulated(loop):
    for loss in [total(loop.call()) for _ in range(3)]:
        loss.backward()


def retained(loop):
    loss = total(loop.call())
    for retain in (True, False, False):
        loss.backward(retain_graph=retain)


def second_order(loop):
    loss, weights = total(loop.call()), list(loop.net.parameters())
    slopes = autograd.grad(loss, weights, create_graph=True, materialize_grads=True)
    (loss + total(slopes)).backward()


def gradients_with_graph(loop):
    total(loop.call()).backward(create_graph=True)


def some_inputs(loop):
    total(loop.call()).backward(inputs=[loop.net.first.bias, loop.shift])


def between_outputs(loop):
    outputs = loop.call()
    loop.see(autograd.grad(total(outputs[:1]), outputs[-1], retain_graph=True, allow_unused=True))
    total(outputs).backward()


def retains_grad(loop):
    outputs = loop.call()
    outputs[-1].retain_grad()
    total(outputs[:1]).backward()
    loop.see(outputs[-1].grad)


def hook_on_dropped_output(loop):
    outputs = loop.call()
    outputs[-1].register_hook(lambda grad: grad * 3)
    loss = total(outputs[:1])
    del outputs
    loss.backward()


def hooks_on_inputs(loop):
    outputs = loop.call()
    watched = [x for x in (*loop.net.parameters(), *loop.inputs) if x.requires_grad]
    with contextlib.ExitStack() as hooks:
        for x in watched:
            hooks.enter_context(x.register_hook(loop.see))
        total(outputs).backward()


def editing(find, tracked=False):
    def use(loop):
        outputs = loop.call()
        loss = None if tracked else total([y.clone() for y in outputs])
        with tinyreg.set_grad_enabled(tracked):
            find(loop, outputs).mul_(loop.shift[0])
        (total(outputs) if tracked else loss).backward()

    return use


def edits_afterwards(loop):
    total(outputs := loop.call()).backward()
    for x in tensors_in([outputs, loop.inputs, loop.net.first.weight.grad]):
        loop.attempt(x.detach().mul_, 2)


def keeps_all(loop):
    total(outputs := loop.call()).backward()
    gradients = tensors_in([p.grad for p in loop.net.parameters()])
    loop.kept += (outputs, loop.inputs, [grad[1:] for grad in gradients])


def swaps_a_weight(loop):
    loss = total(loop.call())
    loop.net.gain.data = loop.net.gain.data + 1
    loop.net.first.bias.requires_grad_(loop.step % 2 == 0)
    loss.backward()


def late_backward(loop):
    loop.pending.append(total(loop.call()))
    if len(loop.pending) > 1:
        loop.pending.pop(0).backward()


def clips(loop):
    plain(loop)
    loop.see(nn.utils.clip_grad_norm_(loop.net.parameters(), 0.1))


def replaces_gradients(loop):
    plain(loop)
    first = loop.net.first
    first.weight.grad = {4: None, 7: rows(WIDTH).t()}.get(loop.step, rows(WIDTH))
    loop.net.gain.grad = first.bias.grad if loop.step == 8 else rows()[0]


def validates(loop):
    plain(loop)
    loop.net.eval()
    with tinyreg.no_grad():
        loop.kept += loop.call()
    loop.net.train()


def adversarial(loop):
    outputs = loop.call()
    loop.critic(total(outputs).detach().expand(2, WIDTH)).sum().backward()
    loop.critic.requires_grad_(False)
    loss = loop.critic(total(outputs).expand(2, WIDTH)).sum()
    loop.critic.requires_grad_(True)
    loss.backward()


def through_time(loop):
    for _ in range(3):
        loop.carry = total(loop.call()).cos()
    loss, loop.carry = loop.carry, loop.carry.detach()
    loss.backward()


def functional(loop):
    weights = {name: p * 0.9 for name, p in loop.net.named_parameters()}
    total(tensors_in(func.functional_call(loop.net, weights, (rows(),)))).backward()
    plain(loop)


def backward_in_a_thread(loop):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(total(loop.call()).backward).result()


USES = named(
    *(plain, only_first, one_by_one, seeded, two_calls, with_penalty, accumulated, retained),
    *(second_order, gradients_with_graph, some_inputs, between_outputs, retains_grad),
    *(hook_on_dropped_output, hooks_on_inputs, edits_afterwards, keeps_all, swaps_a_weight),
    *(late_backward, clips, replaces_gradients, validates, adversarial, through_time, functional),
    backward_in_a_thread,
    edits_input=editing(lambda loop, outputs: loop.inputs[0]),
    edits_weight=editing(lambda loop, outputs: loop.net.last.weight),
    edits_output=editing(lambda loop, outputs: outputs[0]),
    edits_output_in_graph=editing(lambda loop, outputs: outputs[0], tracked=True),
)


# Optimizers, and changes in the middle of a run


class Lion(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @tinyreg.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    self.update(p, self.state[p], group["lr"])

    def update(self, p, state, lr):
        if not state:
            state["mean"] = tinyreg.zeros_like(p)
        p.grad.add_(p, alpha=0.01)
        p.sub_(state["mean"].lerp_(p.grad, 0.1).sign(), alpha=lr)


class OnData(Lion):
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    mean = self.state[p].setdefault("mean", tinyreg.zeros_like(p))
                    p.data.add_(mean.mul_(0.5).add_(p.grad).data, alpha=-group["lr"])


BUILT_IN = "SGD Adam AdamW NAdam RAdam Adadelta Adagrad Adamax RMSprop Rprop ASGD"
OPTIMIZERS = named(Lion, OnData, *(getattr(optim, name) for name in BUILT_IN.split()))


def reloads(loop):
    state = copy.deepcopy(loop.optimizer.state_dict())
    state["param_groups"][0]["lr"] = 0.003
    loop.optimizer.load_state_dict(state)
    loop.net.load_state_dict({k: v // 1 for k, v in loop.net.state_dict().items()})


def copies(loop):
    loop.net, loop.optimizer = copy.deepcopy((loop.net, loop.optimizer))


def pickles(loop):
    loop.net.first = pickle.loads(pickle.dumps(loop.net.first))
    loop.optimizer.add_param_group({"params": loop.net.first.parameters()})


def schedules(loop):
    loop.scheduler = optim.lr_scheduler.ExponentialLR(loop.optimizer, 0.8)


CHANGES = named(
    *(reloads, copies, pickles, schedules),
    nothing=lambda loop: None,
    evaluates=lambda loop: loop.net.eval(),
    freezes=lambda loop: loop.net.first.requires_grad_(False),
    reseeds=lambda loop: tinyreg.manual_seed(5),
    drops_more=lambda loop: setattr(loop.net.dropout, "p", 0.6),
    keeps_gradients=lambda loop: setattr(loop, "set_to_none", False),
    forgets_state=lambda loop: loop.optimizer.state.clear(),
    hooks_a_weight=lambda loop: loop.net.first.bias.register_hook(lambda grad: grad * 2),
    hooks_the_model=lambda loop: loop.net.register_full_backward_hook(lambda *_: None),
)


class Plan(NamedTuple):
    """Names from the tables above. From step `when`, after `change`, `late` replaces `use`."""

    entry: str = "plain"
    blocks: tuple = ("dropout", "norm")
    head: str = "dependent"
    batch: str = "encoded"
    use: str = "plain"
    late: str | None = None
    optimizer: str = "SGD"
    change: str = "nothing"
    when: int = 5

    def __call__(self, see):
        Loop(self, see).run()


class Loop:
    def __init__(self, plan, see):
        self.plan, self.see, self.kept, self.pending = plan, see, [], []
        blocks = [BLOCKS[name] for name in plan.blocks]
        self.net = Net(ENTRIES[plan.entry], blocks, HEADS[plan.head])
        self.critic = nn.Sequential(nn.Linear(WIDTH, 4), nn.Tanh(), nn.Linear(4, 1))
        self.shift, self.carry = nn.Parameter(tinyreg.rand(WIDTH)), tinyreg.ones(())
        weights = [*self.net.parameters(), *self.critic.parameters(), self.shift]
        self.optimizer = OPTIMIZERS[plan.optimizer](weights, lr=0.01)
        self.scheduler, self.set_to_none, self.inputs = None, True, []

    def encoded(self, count=ROWS):
        """An input with a graph, whose backward pass sums over the gradient that it gets."""
        return rows(count) + self.shift

    def call(self):
        args, kwargs = BATCHES[self.plan.batch](self)
        self.inputs = tensors_in([args, kwargs])
        output = self.net(*args, **kwargs)
        self.see(output, [y.stride() for y in tensors_in(output)])
        return [y for y in tensors_in(output) if y.is_floating_point()]

    def attempt(self, function, *args):
        try:
            function(*args)
        except (RuntimeError, IndexError, ValueError) as error:
            self.see(error)

    def run(self):
        plan, use = self.plan, self.plan.use
        for self.step in range(STEPS):
            if self.step == plan.when:
                self.attempt(CHANGES[plan.change], self)
                use = plan.late or use
            self.optimizer.zero_grad(self.set_to_none)
            self.attempt(USES[use], self)
            self.attempt(self.optimizer.step)
            if self.scheduler:
                self.scheduler.step()
            weights = [*self.net.parameters(), *self.critic.parameters(), self.shift]
            leaves = [x for x in (*weights, *self.inputs) if x.is_leaf]
            self.see(weights, self.inputs, [x.grad for x in leaves], list(self.net.buffers()))
        self.see(self.kept, self.optimizer.state_dict())
