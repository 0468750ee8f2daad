"""Rows for unsorted ids, the softmax, gathered maxima, discounted sums and expert routing.

The peer "composed" is the same work written with this library's sums, maxima and repeats.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_ops as xo
from benchmarks import graphs, jobs, ragged, torch_jobs
from benchmarks.work import Work, jitted, to_numpy, to_torch, torch


def on_tensors(function, *arrays):
    tensors = (to_torch(np.int64(each) if each.dtype.kind == "i" else each) for each in arrays)
    return functools.partial(function, *tensors)


def pulled_back(function, cotangent, x, *others):
    """The result and its gradient, in JAX or in PyTorch."""
    if isinstance(x, jax.Array):
        result, pullback = jax.vjp(lambda x: function(x, *others), x)
        return result, *pullback(cotangent)
    result = function(x := x.detach().requires_grad_(), *others)
    return result, *torch.autograd.grad(result, x, cotangent)


def with_gradients(run, functions, *arrays):
    """Work that is checked against its last contender. The first array is the cotangent."""
    calls = {name: run(functools.partial(pulled_back, f), *arrays) for name, f in functions.items()}
    return Work(calls, to_numpy([*calls.values()][-1]()), None, 1e-3, 1e-4)


def composed_softmax(x, counts):
    """The softmax's portable formula, which also serves runs that are all -inf."""
    xp, constant = (jnp, lax.stop_gradient(x)) if isinstance(x, jax.Array) else (torch, x.detach())
    spread = functools.partial(xo.repeat, repeats=counts, axis=0, output_size=len(x))
    tops = spread(xo.segment_reduce(constant, "max", counts=counts))
    is_void = tops <= -np.inf
    powers = xp.exp(xp.where(is_void | (x > tops), tops, x) - xp.where(is_void, 0, tops))
    sums = xo.segment_reduce(powers, counts=counts)
    return powers * spread(1 / xp.where(sums <= 0, 1, sums))


def softmax_grad(rng, run, heads=8, scale=1):
    _, ids, degrees = graphs.graph(rng, scale)
    by_ids = graphs.softmax_by_ids if run is jitted else torch_jobs.softmax_by_ids
    functions = {
        "xla_ops": lambda x, counts, _: xo.segment_softmax(x, counts=counts),
        "composed": lambda x, counts, _: composed_softmax(x, counts),
        "jax.numpy" if run is jitted else "PyTorch": lambda x, n, ids: by_ids(x, ids, len(n)),
    }
    arrays = rng.standard_normal((2, len(ids), heads), np.float32)
    return with_gradients(run, functions, *arrays, degrees, ids)


def attention_step(rng, heads, width):
    """An eager training step on tensors."""
    composed = functools.partial(torch_jobs.attend, softmax=composed_softmax)
    layers = {"xla_ops": torch_jobs.attend, "composed": composed}
    layers["PyTorch"] = torch_jobs.attend_by_hand
    parameters, *data = jobs.attention_inputs(rng, heads, width)

    def step(layer, *arrays):
        leaves = [each.detach().requires_grad_() for each in arrays[: len(parameters)]]
        loss = torch_jobs.attention_loss(layer, leaves, *arrays[len(parameters) :])
        return torch.autograd.grad(loss, leaves)

    arrays = *map(np.float32, parameters), *data
    calls = {name: on_tensors(functools.partial(step, f), *arrays) for name, f in layers.items()}
    expected = to_numpy(calls["PyTorch"]())
    return Work(calls, expected, None, 1e-3, 1e-3 * np.abs(expected).max())


def gathered_max(rng, run, width, scale=1):
    senders, receivers, degrees = graphs.graph(rng, scale)
    # The sparse product gives a tie to one entry, so no two values of a column are equal.
    x = rng.permuted(np.arange(len(degrees), dtype=np.float32)[:, None].repeat(width, 1), axis=0)
    cotangent = rng.random(x.shape, np.float32)

    def ours(x, senders, _, degrees):
        return xo.segment_reduce(x, "max", counts=degrees, indices=senders, fill_value=0)

    def by_hand(x, senders, receivers, degrees):
        tops = jax.ops.segment_max(x[senders], receivers, len(x), indices_are_sorted=True)
        return jnp.where(degrees[:, None] > 0, tops, 0)

    edges = senders, receivers, degrees
    if run is jitted:
        return with_gradients(run, {"xla_ops": ours, "jax.numpy": by_hand}, cotangent, x, *edges)
    offsets = np.cumulative_sum(degrees, dtype=np.int32, include_initial=True)
    parts = map(to_torch, (offsets, senders, np.ones(len(senders), np.float32)))
    matrix = torch.sparse_csr_tensor(*parts, (len(x), len(x)), check_invariants=False)
    functions = {"xla_ops": ours, "PyTorch": lambda x, *_: torch.sparse.mm(matrix, x, "amax")}
    return with_gradients(run, functions, cotangent, x, *edges)


def sum_by_ids(rng, run, width, scale=1):
    size = scale * ragged.OUTPUTS // min(width, 12)
    count = size // graphs.MEAN_DEGREE
    x = rng.random((size, width) if width > 1 else size, np.float32)
    ids = graphs.power_law(rng, count, size)

    def ours(x, ids):
        return xo.segment_reduce(x, segment_ids=ids, num_segments=count)

    def scatter_add(x, ids):
        places = ids[:, None].expand(x.shape) if x.ndim > 1 else ids
        return x.new_zeros((count, *x.shape[1:])).scatter_add_(0, places, x)

    def bincount(x, ids):
        return np.bincount(ids, x, count).astype(x.dtype)

    if run is jitted:
        peers = {"jax.numpy": run(lambda x, ids: jax.ops.segment_sum(x, ids, count), x, ids)}
    elif run is on_tensors:
        peers = {"PyTorch": run(scatter_add, x, ids)}
        peers["PyTorch, by index_add"] = run(
            functools.partial(torch_jobs.summed_by_ids, count=count), x, ids
        )
    else:
        ids = np.int64(ids)
        peers = {"NumPy": run(bincount, x, ids)}
    expected = to_numpy(next(iter(peers.values()))())
    return Work({"xla_ops": run(ours, x, ids), **peers}, expected, None, 1e-3)


def coo_product(rng, width):
    (x, weights, senders, receivers, _), _, matrix = graphs.operands(rng, width, 1)
    order = rng.permutation(len(senders))

    def ours(x, weights, senders, receivers):
        ids = {"segment_ids": receivers, "num_segments": len(x)}
        return xo.segment_reduce(x, indices=senders, weights=weights, **ids)

    def by_hand(x, weights, senders, receivers):
        return jax.ops.segment_sum((x[senders].T * weights).T, receivers, len(x))

    arrays = x, weights[order], senders[order], receivers[order]
    contenders = {"xla_ops": jitted(ours, *arrays), "jax.numpy": jitted(by_hand, *arrays)}
    return Work(contenders, matrix @ x, None, 1e-4)


def returns_by_scan(rewards, ends, decay):
    def step(total, entry):
        total = entry[0] + entry[1] * total
        return total, total

    gains = jnp.where(ends, 0, decay)
    return lax.scan(step, jnp.zeros_like(rewards[0]), (rewards, gains), reverse=True)[1]


def discounted(rng, mean, scale=1, decay=0.99):
    x, counts, ids = graphs.sorted_ids(rng, mean, scale)

    def ours(x, counts, decay):
        return xo.segment_cumsum(x, counts=counts, decay=decay, reverse=True)

    contenders = {
        "xla_ops": jitted(ours, x, counts, np.float32(decay)),
        "jax.numpy": jitted(returns_by_scan, x, np.diff(ids, append=-1) != 0, np.float32(decay)),
    }
    return Work(contenders, np.asarray(contenders["jax.numpy"]()), x, 1e-4)


def routed(tokens, gates, experts, choices, capacity):
    """The manual's recipe. Each expert here only scales its tokens."""
    count, per_token = len(experts), choices.shape[1]
    groups = xo.group(choices.ravel(), count)
    chosen = xo.unpack(groups.order // per_token, groups.counts, max_length=capacity, check=False)
    outputs = (tokens[chosen] * experts).reshape(count * capacity, -1)
    ranks = groups.positions
    slots = jnp.where(ranks < capacity, choices.ravel() * capacity + ranks, -1)
    runs = {"counts": jnp.full(len(tokens), per_token), "padding_index": -1}
    return xo.segment_reduce(outputs, indices=slots, weights=gates.ravel(), **runs)


def routed_by_hand(tokens, gates, experts, choices, capacity):
    flat, room = choices.ravel(), len(experts) * capacity
    seen = jnp.cumsum(jax.nn.one_hot(flat, len(experts), dtype=int), 0)
    ranks = jnp.take_along_axis(seen, flat[:, None], 1)[:, 0] - 1
    slots = jnp.where(ranks < capacity, flat * capacity + ranks, room)
    sources = jnp.arange(flat.size) // choices.shape[1]
    chosen = jnp.zeros(room, int).at[slots].set(sources, mode="drop")
    outputs = (tokens[chosen].reshape(len(experts), capacity, -1) * experts).reshape(room, -1)
    returned = outputs.at[slots].get(mode="fill", fill_value=0).reshape(*choices.shape, -1)
    return (returned * gates[..., None]).sum(1)


def routing(rng, width, experts=16, per_token=2):
    tokens = ragged.OUTPUTS // (width * per_token)
    capacity = tokens * per_token // experts * 5 // 4
    shapes = (tokens, width), (tokens, per_token), (experts, 1, width)
    return jobs.job(
        *(
            lambda parameters, choices, f=f: (f(*parameters, choices, capacity) ** 2).mean()
            for f in (routed, routed_by_hand)
        ),
        [rng.random(shape) for shape in shapes],
        graphs.power_law(rng, experts, tokens * per_token).reshape(tokens, per_token),
    )


def rows():
    for prefix, run in [("", jitted), *[("torch_", on_tensors)] * bool(torch)]:
        yield f"{prefix}softmax_grad_8", functools.partial(softmax_grad, run=run)
        for n in (16, 50, 128):
            yield f"{prefix}gather_max_{n}", functools.partial(gathered_max, run=run, width=n)
        for n in (1, 8, 48, 128):
            yield f"{prefix}by_ids_{n}", functools.partial(sum_by_ids, run=run, width=n)
    yield "numpy_by_ids_1", functools.partial(sum_by_ids, run=functools.partial, width=1)
    for n in (1, 50):
        yield f"coo_{n}", functools.partial(coo_product, width=n)
    for mean in (2, 8, 20, 1000, 1_000_000):
        yield f"decay_{mean}", functools.partial(discounted, mean=mean)
    for n in (64, 256, 1024):
        yield f"routing_{n}", functools.partial(routing, width=n)
    for heads, width in [(4, 8), (8, 8)] * bool(torch):
        step = functools.partial(attention_step, heads=heads, width=width)
        yield f"torch_graph_{heads * width}", step


ROWS = dict(rows())
SCALABLE = {"softmax_grad_8", "gather_max_50", "by_ids_1", "by_ids_48", "decay_20"}
