"""One-line situations in which tinyreg must give PyTorch's result, or raise its kind of error."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tinyreg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

SAME = """
T.tensor([np.float64(1), 2.0]), T.tensor([np.float32(1), 2]), T.tensor([np.ones(2), np.ones(2)])
T.tensor([w[0], w[1]]), T.tensor([n[0], 2.5]), T.tensor([w[:1], w[1:2]]), T.tensor(range(3))
T.tensor([[], []]), T.tensor(True), T.tensor([True, 2]), T.tensor([0.1], dtype=T.double)
T.tensor(x, dtype=T.long), T.tensor(np.float32(2)), T.tensor(x.shape), T.tensor([1], dtype=float)
T.Tensor([1, 2]), T.Tensor(2, 3).shape, T.Tensor(), T.Tensor(np.ones(2)), T.Tensor(x.shape).shape
T.LongTensor([1, 2]), T.FloatTensor(2).shape, T.BoolTensor([1, 0]), x.new([1]), n.new(2, 1).shape
isinstance(x, T.FloatTensor), isinstance(n, T.FloatTensor), x.type(), n.type(T.DoubleTensor)
x.type("torch.LongTensor"), n.type(T.float32), n.type_as(x), n.to(x), x.to("cpu", T.float64)
x.to(T.device("cpu")) is x, x.to(copy=True) is x, x.float() is x, x.to(device="cpu", dtype=T.int8)
x.device == T.device("cpu"), str(x.device), repr(T.device("cuda:1")), T.device("cuda", 0).index
T.arange(5, 0, -2), T.arange(0, 1, 0.1), T.arange(end=3), T.arange(n[1]), T.arange(2, dtype=T.half)
T.arange(2, 2), T.linspace(0, 1, 1), T.diff(x, n=0, prepend=x)
x.any(dim=()), x.all(dim=[]), T.eye(300).any(dim=()), T.eye(300).bool().all(dim=())
T.arange(0.1, -7.9, -4.0, dtype=T.long), T.arange(0, 2.5, dtype=T.long), T.arange(2.5, dtype=T.int)
T.arange(0, 5, 1.5, dtype=T.long), T.arange(0, 5, 1.5, dtype=T.int), T.arange(-1.5, 3, dtype=T.long)
T.linspace(4.3, -3, 50, dtype=T.long), T.linspace(-3.7, 4.9, 6, dtype=T.int), T.linspace(0, 1, 0)
T.logspace(0, 1.9, 3, dtype=T.long), T.logspace(1.9, 3, 1, dtype=T.long), T.linspace(s, n[0], 4)
T.addmv(n, n.diag(), n, beta=1.6, alpha=2.6), T.addmm(n, n[:, None], n[None], beta=0.2, alpha=3.0)
T.nn.functional.linear(n, n.diag(), n), T.nn.functional.linear(u[None], u.diag(), u)
T.addcmul(n, n, n, value=2.5), T.unravel_index(u, (2, 300)), (x * 9).half().norm(6).round()
m.sum_to_size(3), m[0].sum_to_size(()), T.linalg.matrix_rank(x, atol=None, rtol=None)
slope(lambda v: x.index_fill(1, T.tensor([0, 2, 0, 0]), v[0]) * x, 4)
slope(lambda v: (v * 2).index_fill_(0, T.tensor([1, 1]), v[2]) * n, 1, 2, 3)
s.scatter_reduce(0, T.tensor(0), s * 2, "amax"), s.scatter_reduce(0, T.tensor(0), s * 2, "amin")
T.zeros(4).scatter_(0, T.tensor(2), value=1), n.gather(0, T.tensor(1)), x.T.qr().R.abs()
x[0].scatter_add(0, T.tensor(1), s), x[0].scatter_reduce(0, T.tensor(2), s, "amax")
T.cdist(x.repeat(20, 1) + 999, x + 999, compute_mode="donot_use_mm_for_euclid_dist")
T.rsqrt(x.abs(), out=x.clone()), T.sign(x, out=T.empty(0)), T.addcmul(x, x, x, out=x.clone())
T.eye(2, out=x.double().new(2, 2)), T.arange(3, out=T.Tensor()), T.zeros(2, out=T.LongTensor())
T.randn(2, out=T.empty(2).double()) * 0, T.ones(2, layout=x.layout), x.layout == T.strided
T.typename(x), T.typename(n), T.typename([1]), T.typename(np.ones(1))
T.where(m.byte(), x, 0.0), T.cholesky(x @ x.T, True), T.qr(x.T).R.abs(), T.qr(x.T, False).Q.shape
T.add(x.double(), 1, out=T.empty(0)), T.cat([n, n], out=T.empty(0).int()), T.mul(n, 2, out=s[None])
T.logspace(0, 2, 3), T.eye(2, 3), T.linspace(0, 9, 4, dtype=T.long)
T.zeros(size=(2,)), T.ones(()), T.full((2,), True), T.full([1], x[0, 0]), T.zeros(np.int64(2), n[1])
T.zeros_like(n, dtype=T.bool), T.full_like(n, 2.7), x.new_full((1,), 2), n.new_tensor([1.5])
T.finfo(T.float32).eps, T.finfo().tiny, T.finfo(T.half).min, T.iinfo(T.int8).max, T.pi
x.shape[1:].numel(), str(x.shape), str(x.shape[:1] + (2,))
x.shape == (2, 3), x.size(-1), x.stride()
f"{w[0]:.2f} {n[0]:3d} {x[0, 0]} {n}", int(x[1, 2]), float(n[:1]), [5, 6, 7][n[1]], len(x)
list(n), x.tolist(), 2 in n, x == None, x != "a", sum(x), max(n), round(x.sum().item(), 2)
n // 2, n % -3, n.fmod(2), n.div(2, rounding_mode="trunc"), 7 // (n + 9), n**2, 2**n.abs(), n**0.5
n**2.0, m**2, m + m, m * m, m + 1, m * 2.5, u - 5, u * -1, u + 300, n << 1, ~n, m.sum(0), u.sum()
n.round(), n.floor(), x.round(decimals=1), T.tensor([0.5, 1.5, -2.5]).round(), n.abs(), n.sqrt()
bad.sign(), bad.relu(), bad.clamp(0, 1), bad.nan_to_num(), bad.sort(), bad.sort(descending=True)
bad.max(0), bad.min(0), bad.argmin(), bad.median(0), bad.median(), bad.topk(2), bad.cummax(0)
bad.unique(), bad.nansum(), bad.isclose(bad), bad.isclose(bad, equal_nan=True), bad.quantile(0.5)
bad[[0, 3]].logsumexp(0), bad[[3, 3]].logsumexp(0), bad[[0, 2]].logsumexp(0), bad[[3, 3]].softmax(0)
n.clamp(0.5, 1.5), n.clamp(0, 1), x.clamp(1, 0), T.where(m, 1, 0), T.where(m, 1.0, 0), T.where(m)
T.where(m, n, 0.5), n.masked_fill(m, 2.5), m.masked_fill(m, False), x.half().masked_fill(m, -1)
x.sum(axis=0, keepdims=True), x.argmax(axis=1), T.cat([x, x], axis=1), x.max(axis=0), x.std(axis=1)
x.sum(dtype=T.double), n.mean(dtype=T.float), x.std(False), x.var(1, False), x.var(correction=2)
x[0, :1].std(), x[:0].mean(), x[:0].sum(0), x[:0].prod(), x[:0].all(), x[:0].max(1), x[:0].median()
m.max(), m.min(), u.any(), n.prod(), m.cumsum(0), n.median(), n.max(0)
s.sum(0), s.max(0), s.argmax(0), s.softmax(0), s.cumsum(0), s.sort(), s.topk(1), s.flatten(), s.t()
s.squeeze(0), s.median(0), s.norm(), s.repeat(2), s[None], s[...], s[T.tensor(True)], s.nonzero()
T.max(x, other=-x), T.min(x, n), x.max(1, keepdim=True).indices, x.aminmax(dim=0), x.norm(0)
T.arange(200.0).sin().topk(5), T.arange(200.0).sin().topk(5, largest=False), x.topk(0)
(n * 0).sort(descending=True, stable=True), x.quantile(0.3, 1, interpolation="nearest")
T.cat([T.tensor([]), x]), T.cat([T.tensor([]), n[None]]), T.cat([n, w]), T.stack([s, n[0]])
x.chunk(5, 1), x.split([1, 2], 1), x[:0].chunk(2), x[:0].split(2), x.tensor_split([1, 5], 1)
x.split(split_size=2, dim=1), x.t().sum(0).view(-1), x[:, [1, 0]].view(-1), x[:0].view(0, 5)
x[[]], x[:, []], x[np.array([1, 0])]
x[np.array([True, False])], x[[True, False]], x[range(2), [0, 1]]
x[n[0]], x[n[0], n[1]], x[:, n[0] : n[1]], x[None, [0], None], x[..., m], x[np.int64(1)], x[True]
x[[[0, 1], [1, 2]]], x[(0, 1), (1, 2)], x[:, n.int()[:2]], x[:, m.byte()], x[x > 9], x.half()[[1]]
x[None].expand(2, 2, 3)[0, :, [0, 1]], x[None].expand(2, 2, 3)[[0, 1], ..., [0, 1]], x[:, None, m]
put(x, ([0, 1], [2, 0]), 9), put(x, x > 0, T.arange(4.0)[: (x > 0).sum()]), put(x, (0, m), 1.5)
put(x, 0, x[1:]), put(x, (..., 0), s), put(n, 0, 2.7), put(x, [0], x[1]), put(x.t(), [2], 4)
put(x, m[:2], 0), put(m, [0], False)
put(x, [], 1), put(x, (slice(None), m), x[:, :1]), put(s, ..., 1)
put(x, (slice(None), slice(1, None)), x[:, :2]), put(x, 0, np.float64(2)), put(n, m, 7)
x.clone().fill_diagonal_(7), x.clone().t_(), x[:1].clone().squeeze_(), n.clone().mul_(m)
x.clone().add_(x.double()), x.clone().gt_(0), T.add(x, 1, out=T.empty(0)), x.clone().copy_(n)
T.zeros(3, 4).scatter_(1, n.abs()[:, None], 1), m.gather(0, n.abs() % 3), x.index_select(0, n[0])
n @ n, n[None] @ n[:, None], n[None, None] @ n[None, :, None], T.einsum("i,i", [n, n]), x.T @ x
T.einsum("ij->", x), T.einsum("ij,j", x, w), T.einsum("ij->ji", x), T.tensordot(x, x), T.dist(x, -x)
T.cdist(T.arange(60.0).view(30, 2).sin(), x.t())
T.linalg.svd(x).Vh.shape, T.linalg.qr(x.T, "complete")
T.std_mean(x, axis=1, keepdims=True), T.var_mean(x, False), bad.norm(0), x.norm(-1, 1), x.norm(3.5)
slope(lambda v: v.norm(0.5), 0, 2), slope(lambda v: v.norm(1), 0, -2), x[:0].norm(3), x[:0] @ w
n[None, None] @ n, x.t() @ x[:, 0], x[None].norm("nuc", (2, 1), True), T.linalg.pinv(x * 0)
T.linalg.matrix_power(x @ x.t(), 2), T.linalg.matrix_power(n.outer(n), 5), n.cross(n.flip(0), 0)
slope(lambda v: T.linalg.svdvals(v.diag()), 1, 1)
slope(lambda v: T.linalg.eigvalsh(v.diag()), 1, 1)
bad[2:].quantile(1, interpolation="lower"), s.quantile(0.5), x.quantile(0.5, keepdim=True), s.mode()
slope(lambda v: x.quantile(v, 1), 0.2, 0.9), s.kthvalue(1), s.cummax(0), slope(T.prod, 2)
x.half().argmax(1), x.half().max(0), x.half().cummin(1), m.sort(stable=True), m.long().median(0)
T.searchsorted(x.double()[0, ::2], 0.52), T.bucketize(bad, w, right=True), T.bucketize(1.5, n[:2])
T.searchsorted(x[:, :0], x, out_int32=True), T.searchsorted(x[:0], x[:0]), T.bucketize(n, w[:0])
T.isin(T.tensor([0.1], dtype=T.double), 0.1), T.isin(2, n), T.isin(bad, bad), T.isin(n, n[:0])
T.isin(T.arange(99), T.arange(50) * 3), T.isin(s, s, invert=True), x.histc(4, -1, 2), x[:0].histc(2)
(T.arange(101) / 100).histc(10), s.histc(3), bad.histc(2, 0, 1), n[:0].bincount()
u.bincount(u), s.unique()
n[:0].unique(return_inverse=True, return_counts=True), bad.nanmean(), n.nansum(dtype=T.float)
m.diff(), x.diff(5), x.diff(0) is x, x[:0].diff(dim=0), x.diff(prepend=x), T.trapezoid(x[:, :0])
T.trapezoid(n), T.trapezoid(x, n[:2], dim=0), T.trapezoid(x[None], x, dim=-2)
[slope(lambda v: v**p, 0, -2, 3) for p in (-1, -2, -3, -0.5, 1)], [bad**p for p in (-1, -2, -0.5)]
m**True, n**1, n**1.0, n**-1.0, bad.flip(0).cummin(0), T.linalg.cholesky(T.eye(2).expand(2, 2, 2))
T.triu_indices(3, 3, 1), m[None].expand(3, 3).triu(1)
T.bucketize(x, T.tensor([0.0, 1])), T.atleast_3d(n)
x + np.ones(3), x * np.float64(2), np.float32(2) * x, np.exp(x), np.asarray(x), np.array([s, s])
np.array(x, dtype=float), np.concatenate([n, n])
np.stack([x, x]), np.ones(3)[n.abs() % 3], np.argmax(x)
copy.deepcopy(w), copy.copy(w), pickle.loads(pickle.dumps([w, n, x.shape, x.dtype == T.float32]))
slope(T.abs, 0), slope(T.sqrt, 0), slope(T.relu, 0), slope(T.sign, 0), slope(T.norm, 0, 0)
slope(lambda v: v.clamp(0, 1), 0, 1, 2, math.nan), slope(lambda v: v.clamp_min(0), 0, -1)
slope(lambda v: v**0, 0), slope(lambda v: v**1, 0)
slope(lambda v: 0**v, 0, 1), slope(lambda v: v**v, 0)
slope(T.prod, 0, 2, 3), slope(T.prod, 0, 0, 3), slope(lambda v: v.cumprod(0), 2, 0, 3, 0, 4)
slope(T.median, 1, 2, 2, 3), slope(T.max, 1, 1), slope(lambda v: v.maximum(v.flip(0)), 1, 2, 1)
slope(lambda v: v.norm(3), 0, 0), slope(lambda v: v.norm(math.inf), 2, -2), slope(T.std, 1, 1)
slope(lambda v: T.xlogy(v, v.flip(0)), 0, 2), slope(T.max, 1, math.nan), slope(T.var, 1, 1)
T.linspace(-6, 6, 99).erf(), (T.tensor([1e-20, 1e-3]).erf() * 1e20).log(), bad.erf(), bad.sigmoid()
x.half().sigmoid().float().round(decimals=1), x.half().clamp(0, 1), x.half()[:, [1]], n.clamp(min=0)
x.clamp(math.nan), x.clamp(max=np.float32(1)), x.clamp(s), x.sum_to_size(1, 3), x.sum_to_size(())
T.full((300_000, 2), 0.1).mean(0), T.full((600_000,), 0.1).sum(), x.t().var(0), x.t().norm(dim=1)
T.arange(200.0).view(2, 100).softmax(1), bad.repeat(20).log_softmax(0), bad[:, None].softmax(0)
x.clone().sub_(x, alpha=2), x.clone().add_(1, alpha=s), x.clone().div_(2, rounding_mode="floor")
(lambda y: y.add_(y.flip(0)).mul_(y))(x.clone()), x.clone().add_(other=2), x.clone().div_(0)
x[:, None, [0, 2], None], x[None][:, [[0], [1]], [0, 2]], x[..., [0], ...], x[:, :0][:, []]
x.clone().resize_(2, 2), x.clone().resize_(7)[:6], x.new().resize_as_(n).fill_(1), x.get_device()
T.unravel_index(n.abs(), (2, 3)), (x * m).heaviside(s), bad.fmax(s), x[:, 0].addmv(x, w), x.nbytes
T.arange(70_000.0).view(250, 280).t().contiguous(), T.detach(w), x.itemsize
x.clone().addcmul_(x, x, value=2), x.clone().addcdiv_(x, x + 3, value=-1), x.clone().lerp_(-x, 0.3)
x.clone().addcmul_(x, n), x.t().clone().t().lerp_(x * 2, s), x.clone().addcmul_(0.5, x, x)
(lambda y: y.addcmul_(y, y).add_(y, alpha=2))(x.clone()), x[0].clone().lerp_(w, 0.5)
x.clone()[:, ::2].add_(x[:, :2], alpha=3), x.clone().add_(2, alpha=3), n.clone().add_(n, alpha=2)
bad.clone().clamp_(0, 2), bad.clone().clamp_(max=0), bad.clone().clamp_(2), bad.clone().relu_()
x.clone().clamp_(1, 0), x.clone().clamp_(-s, 1), n.clone().clamp_(0, 1), n.clone().relu_()
bad.topk(3, largest=False), bad.repeat(2).topk(5).values, x.t().topk(2, 0), n.topk(3)
T.arange(200.0).sin().topk(20), T.arange(200.0).sin().view(2, 100).median(1), x.mode(0).values
(T.arange(99) % 4).median(0), T.arange(200.0).sin().view(100, 2).kthvalue(7, 0), n.mode()
bad.logaddexp(bad), bad.logaddexp(bad[:, None]), x.logaddexp(x * 100), s.logaddexp(s)
slope(T.digamma, 1e-3, 0.5, 7, 1e4, -0.3, -2.5), x.tensor_split(5, 1), x.tensor_split([-1], 1)
bad.topk(1, largest=False), bad.topk(1), put(s, s > 0, 1), x.clone().lerp_(x * 2, x)
x.t()[x.t() > 0], x.t()[m], x[:0][x[:0] > 0]
put(x.half(), [1], 2), x.half().scatter(1, n[None].abs() % 3, 7)
x.t().index_add(0, n[:2], x[:, :2]), x.t().take(n), s.take(n[0] - 1)
put(x[None], (0, slice(None), m), 1), x[None][[0], :, [2]], x[None][:, x > 0], x[None][[0], x > 0]
x[True, [0]], s[s > 0], s.masked_select(s > 0), s.index_select(0, n[:1] - 1), x.masked_select(m)
x.index_fill(1, n[2:], s), x.masked_scatter(m, -x), x.t().masked_scatter(m[:2], -w.detach())
x.take_along_dim(n[None, :2], 1), x[:1].take_along_dim(n[:2, None], -1)
x.scatter_reduce(1, n[None, :2] * 0, x, "amin", include_self=False), x.half().gather(1, n[None, :2])
n.scatter_reduce(0, n * 0, n, "mean"), n.scatter_reduce(0, n % 2, n, "amax", include_self=False)
x.clone().mul_(m), x.clone().add_(m), x.clone().sub_(x[0]), x.clone().div_(s), x[:1].squeeze(())
T.arange(6000.0).view(2, 30, 100).flip(0, 2), T.arange(6000).view(60, 100).t().flip(-1)
T.ones(70, 70).zero_(), T.ones(70, 70).t().zero_(), x.flatten(1) is x, x[np.int64(1)], T.eye(4, 2)
T.eye(0), T.eye(2, 0), T.linspace(1, 2, 0), T.linspace(-1, 0.3, 7), T.arange(2.5), T.arange(1, 2.5)
T.combinations(n, 3, True), T.combinations(n, 4), T.combinations(n, 1), T.meshgrid(n, n[0], n[:2])
T.meshgrid(n, n[:2], n, indexing="xy"), T.meshgrid(n, indexing="xy"), T.block_diag(s, n, x)
T.cat([x.t(), x.t()]).stride(), T.stack([x.t(), x.t()]).stride(), T.cat([m, n, u]), T.stack([m, w])
x.clone().uniform_(2, 2), x.t().clone().normal_(3, 0), m.clone().bernoulli_(1), T.normal(2, 0, (2,))
x.half().bernoulli_(m.half()), x.t().random_(4, 5), u.random_(1), T.randint(7, 8, (), dtype=T.half)
T.scatter(input=x, dim=0, index=n[None, :1], value=2), x.bernoulli_(m.float()), x.triu(n[0])
x.take(n[0]), x.index_select(1, n[:0]), put(x[None], (0, [[0], [1]], [0, 2]), x[0, :2])
m.scatter(0, n[:2], True), m.scatter(0, n[:2], 0), m.scatter_add(0, n % 2, m), put(m, [1], 0.5)
u.masked_fill(m, -1), put(u, [0], -1), u.index_fill(0, n[:1], -2), (n + 2**60).masked_fill(m, 0.0)
u.repeat(200).masked_fill(m.repeat(200), -1), x.take_along_dim(-n[None, :2], 1), x.t()[n.clamp(-3)]
slope(lambda v: v[:2].atan2(v[2:]), 0, 1, 0, 2), T.linalg.lstsq(x.t() * m[:2], w.detach()).rank
T.einsum("i,i", u, u), T.einsum("i->", u), T.einsum("i,i->i", n, n), T.einsum(",i->i", s, w)
(x * 1e9).lerp(x, 1), (x * 1e9).lerp_(x, 1.0), (w * 1e9).lerp_(w, 1), (x * 2).lerp_(x, 0.8)
(x.half() * 300).norm().log().round(), (x.half() * 300).std(1).log().round()
"""

REFUSED = """
T.add(x, 1, out=T.empty(0).long())
T.div(n, 2, out=n.clone())
T.amax(x, 0, out=T.empty(3).int())
T.mm(x.double(), x.double().T, out=T.empty(2, 2))
T.max(x, 0, out=(T.empty(3), T.empty(3).int()))
T.arange(0, 3, 0.5, dtype=T.long)
T.isclose(x, x, rtol=-0.1)
u.masked_fill(m, 300)
u.fill_(256)
u.scatter(0, n[:1], 300)
put(n, 0, math.nan)
put(n, [0], math.inf)
T.full_like(n, -math.inf)
x.t()[n + 2]
T.tensor([[1], [1, 2]])
T.tensor([1], requires_grad=True)
T.tensor(np.array(["a"]))
T.from_numpy([1])
T.zeros(-1)
T.zeros(2.0)
T.zeros(1, dtype=np.float32)
T.arange(0, 1, -1)
T.device("gpu")
T.Tensor(1.5)
x.item()
bool(x)
len(s)
list(s)
[1, 2][s]
w.numpy()
np.asarray(w)
copy.deepcopy(w * 2)
x + x.t()
x + [1]
m - m
-m
~x
x & x
n // 0
n % (n * 0)
n**-1
n.mean()
n.std()
n.norm()
n.softmax(0)
n.clone().div_(2)
n.clone().masked_fill_(m, math.inf)
n.clone().add_(x[0])
w.add_(1)
w[0].zero_()
w.unsqueeze_(0)
s.clone().add_(x)
s.expand(2).add_(1)
x.sum(2)
x.sum((0, 0))
x.size(2)
x[:0].max()
x[:0].max(0)
x[:0].argmax()
x.topk(4)
x.quantile(2)
x.quantile(0.5, interpolation="cubic")
x[:0].mode(0)
x.kthvalue(0)
x.prod((0, 1))
s.diff()
n.nanmean()
bad.histc()
x.histc(0)
x.histc(2, 1, 0)
T.trapezoid(x, w[:2])
T.searchsorted(w, w, side="left", right=True)
T.searchsorted(w, w, side="middle")
u.bincount(s)
x.clamp()
x.masked_fill(n, 0)
T.where(x, x, x)
x.view(4)
x.t().view(-1)
x.reshape(-1, -1)
x.reshape(-2, 3)
x.expand(3, 3)
x.expand(-1, 2, 3)
x.permute(0, 0)
x[None].t()
x.repeat(2)
x.narrow(1, 2, 2)
x.split([1, 1], 1)
T.cat([])
T.cat([s, s])
T.cat([x, n])
T.cat([x, x.t()])
T.cat(x)
T.stack([x, n])
T.stack([1, 2])
s[0]
s[[0]]
x[2]
x[[2]]
x[n]
x[:, [3]]
x.tensor_split(0)
w.addcmul_(w, w)
w.clamp_(0, 1)
x.clone().clamp_()
s.expand(2).lerp_(x[:, 0], 0.5)
x.clone().mul_(2, alpha=2)
x.clone().add_(x, alpha=1, beta=2)
x[[0], [3]]
x[[0, 1], [0, 1, 2]]
x[0, 0, 0]
x[[0], [0], [0]]
x[m]
x[w]
x[1.0]
x[::-1]
put(x, [5], 1)
put(x, 0, x)
put(x, [0, 1], x.t())
put(w, [0], 1, clone=False)
x.gather(1, n[None])
x.gather(1, n)
x.gather(1, x)
x.scatter(1, n[None] + 9, 1)
x.scatter(1, n[None].abs() % 3, n[None])
x.index_select(0, n.abs() + 2)
n.index_select(0, n)
n.index_add(0, n, n)
x.index_add(1, n[:2], x)
x.index_copy(1, n[:2], x[:, :2].double())
x.masked_scatter(m, x[0])
x.take_along_dim(n, 1)
x[None][:, [0], [3]]
x[:, x > 0]
x[0].copy_(x[:1])
x[0].add_(x)
x.masked_scatter(m, n.repeat(2))
x.movedim((0, 1), (0,))
T.block_diag(x[None])
T.stack([x[:0], x[:0, :1]])
T.stack([s, w[:1].detach()])
T.cat([x, x], None)
T.cat([x, x], 2)
T.normal(0, -1, (2,))
T.multinomial(bad, 1)
n.random_(0)
w.normal_()
x.bernoulli_(2)
x.bernoulli_(m[:2].float())
x.normal_(0, -1)
x.exponential_(0)
n.uniform_()
T.randperm(300, dtype=T.uint8)
x[0].tril()
x.fill_(x)
x.clone().addcmul_(x, None)
x @ x
x @ x.t().double()
x @ s
x.mm(w)
x[None].bmm(x.t())
x[None] @ x.t()[None].double()
T.einsum("ij,ij", x, x.t())
T.einsum("i", x)
T.einsum("ij->k", x)
T.allclose(x, x.double())
T.linalg.inv(x)
T.linalg.inv(T.eye(2).half())
T.linalg.svdvals(n)
T.linalg.det([[1.0]])
T.linalg.matrix_power(x, 1)
T.linalg.solve(T.eye(2), x.double())
T.cdist(x, x, -1)
T.linalg.solve_triangular(T.eye(3), x, upper=True)
x @ w.double()
T.addmm(x, x, x.t())
T.cross(x, x[:1].expand(3, 3), 1)
T.linalg.inv(T.zeros(2, 2))
T.linalg.cholesky(-T.eye(2))
T.rand(2, dtype=T.long)
T.randint(3, 3, (1,))
T.randint(0, 3)
T.randint(300, (1,), dtype=T.uint8)
T.bernoulli(x)
T.normal(x, x)
T.multinomial(x, 1)
T.multinomial(x * 0, 1)
T.multinomial(x.abs(), 4)
x.uniform_(1, 0)
T.bincount(n)
"""


def evaluate(T, text):
    def put(tensor, key, value, clone=True):
        tensor = tensor.clone() if clone else tensor
        tensor[key] = value
        return tensor

    def slope(function, *values):
        v = T.tensor(values, dtype=T.float32, requires_grad=True)
        return T.autograd.grad(function(v).sum(), v)

    names = {
        "T": T,
        "np": np,
        "math": math,
        "copy": copy,
        "pickle": pickle,
        "put": put,
        "slope": slope,
    }
    tensors = {
        "x": T.tensor([[0.52, -1.26, 2.0], [1.5, -0.31, 3.7]]),
        "w": T.tensor([1.0, 2.0, 3.0], requires_grad=True),
        "n": T.tensor([1, 2, -3]),
        "u": T.tensor([0, 200, 3], dtype=T.uint8),
        "m": T.tensor([True, False, True]),
        "s": T.tensor(2.5),
        "bad": T.tensor([1, math.nan, math.inf, -math.inf]),
    }
    return eval(text, names | tensors)


def assert_same(ours, theirs):
    if isinstance(theirs, tuple | list):
        for position, pair in enumerate(zip(ours, theirs, strict=True)):
            try:
                assert_same(*pair)
            except AssertionError as error:
                raise AssertionError(f"item {position}: {error}") from None
    elif isinstance(theirs, torch.Tensor):
        assert ours.requires_grad == theirs.requires_grad
        assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-5, 1e-6, strict=True)
    elif isinstance(theirs, np.ndarray):
        assert_allclose(ours, theirs, strict=True)
    else:
        assert (type(ours), ours) == (type(theirs), theirs)


@pytest.mark.parametrize("text", SAME.strip().splitlines())
def test_gives_what_pytorch_gives(text):
    assert_same(evaluate(tinyreg, text), evaluate(torch, text))


@pytest.mark.parametrize("text", REFUSED.strip().splitlines())
def test_raises_what_pytorch_raises(text):
    kinds = (IndexError, RuntimeError, TypeError, ValueError, AssertionError)
    with pytest.raises(kinds) as theirs:
        evaluate(torch, text)
    with pytest.raises(tuple(kind for kind in kinds if isinstance(theirs.value, kind))):
        evaluate(tinyreg, text)


@pytest.mark.parametrize("text", ['T.zeros(1, device="cuda")', "x.cuda()"])
def test_a_gpu_is_refused_as_by_pytorchs_cpu_build(text):
    with pytest.raises(AssertionError, match="CPU alone"):
        evaluate(tinyreg, text)
