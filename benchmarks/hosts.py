"""Rows for NumPy arrays and PyTorch tensors, beside the library's own op or a loop of it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import xla_ops as xo
from benchmarks import dense, images, ragged, regrouping
from benchmarks.work import Work, to_numpy, to_torch, torch


class Case(NamedTuple):
    """Each function takes `arrays`, in its library. Only the first may hold floats."""

    arrays: tuple
    ours: Callable
    numpy: Callable
    pytorch: Callable
    tolerance: float = 0.0
    # Another way for either library, without a loop. It takes the namespace first.
    vectorised: Callable | None = None


def plain(rng, _, name, shrink=1):
    shape, ours, reference, pytorch = dense.PLAIN[name]
    x = rng.random([length // shrink for length in shape], np.float32)
    return Case((x,), ours, functools.partial(reference, np), pytorch)


def rolled(rng, _):
    return Case(
        (rng.random(dense.SQUARE, np.float32),),
        lambda x: xo.roll(x, 700, 1),
        lambda x: np.roll(x, 700, 1),
        lambda x: x.roll(700, 1),
    )


def turned(rng, _):
    x = rng.random(dense.SQUARE, np.float32)
    return Case((x,), xo.rot90, lambda x: np.rot90(x).copy(order="K"), lambda x: x.rot90())


def repeated(rng, _, mean=4, width=1, scale=1):
    x, counts, _ = ragged.draw(rng, ragged.geometric(mean), width, scale)
    return Case(
        (x, counts.astype(np.int64)),
        lambda x, counts: xo.repeat(x, counts, 0),
        lambda x, counts: np.repeat(x, counts, 0),
        lambda x, counts: x.repeat_interleave(counts, 0),
    )


def reduced(rng, _, how, mean=5, width=1):
    sample, counts, size = ragged.draw(rng, ragged.geometric(mean), width)
    return Case(
        (rng.random((size, *sample.shape[1:]), np.float32), counts.astype(np.int64)),
        lambda x, counts: xo.segment_reduce(x, how, counts=counts),
        functools.partial(regrouping.reduced_at, how, np),
        lambda x, counts: torch.segment_reduce(x, how, lengths=counts, unsafe=True),
        1e-4,
    )


def packed(rng, _, mean=20):
    x, lengths = regrouping.padded_batch(rng, mean, ragged.OUTPUTS, 1)
    by_mask = (
        lambda x, lengths, xp=xp: x[regrouping.mask_of(xp, lengths, x.shape[1])]
        for xp in (np, torch)
    )
    return Case((x, lengths.astype(np.int64)), xo.pack, *by_mask)


def unpacked(rng, _, mean=20):
    rows, lengths = regrouping.padded_batch(rng, mean, ragged.OUTPUTS // 4, 1)
    width = rows.shape[1]

    def by_mask(xp, x, lengths):
        result = xp.zeros(rows.shape, dtype=x.dtype)
        result[regrouping.mask_of(xp, lengths, width)] = x
        return result

    return Case(
        (rows[regrouping.mask_of(np, lengths, width)], lengths.astype(np.int64)),
        lambda x, lengths: xo.unpack(x, lengths, max_length=width),
        *(functools.partial(by_mask, xp) for xp in (np, torch)),
    )


def looped(x, arguments, ours, each):
    """`each` takes a namespace, one image and its argument."""

    def loop(xp, x, arguments):
        return xp.stack([each(xp, *pair) for pair in zip(x, arguments.tolist(), strict=True)])

    return Case((x, arguments), ours, *(functools.partial(loop, xp) for xp in (np, torch)))


def rolled_each(rng, dtype):
    return looped(
        images.pixels(rng, images.IMAGES, dtype),
        rng.integers(-images.REACH, images.REACH + 1, (images.IMAGES[0], 2)),
        lambda x, shifts: xo.roll(x, shifts, (1, 2), batch_dims=1),
        lambda xp, image, shifts: xp.roll(image, shifts, (0, 1)),
    )


def turned_each(rng, dtype):
    return looped(
        images.pixels(rng, images.IMAGES, dtype),
        rng.integers(0, 4, images.IMAGES[0]),
        lambda x, turns: xo.rot90(x, turns, (1, 2), batch_dims=1),
        lambda xp, image, turns: xp.rot90(image, turns),
    )


def mirrored_by_mask(xp, x, where):
    result = x.copy() if xp is np else x.clone()
    result[where] = xp.flip(x[where], (2,))
    return result


def mirrored_each(rng, dtype):
    return looped(
        images.pixels(rng, images.IMAGES, dtype),
        rng.random(images.IMAGES[0]) < 0.5,
        lambda x, where: xo.flip(x, 2, where=where, batch_dims=1),
        lambda xp, image, is_mirrored: xp.flip(image, (1,)) if is_mirrored else image,
    )._replace(vectorised=mirrored_by_mask)


def with_margin(xp, x, reach):
    if xp is np:
        return np.pad(x, [(0, 0), (reach, reach), (reach, reach), (0, 0)])
    return torch.nn.functional.pad(x, (0, 0, *[reach] * 4))


def cropped_by_windows(xp, x, steps, reach):
    count, side, *_ = x.shape
    lines = with_margin(xp, x, reach).reshape(count, side + 2 * reach, -1)
    down, across = (reach - steps).T
    if xp is np:
        windows = np.lib.stride_tricks.sliding_window_view(lines, (side, 3 * side), (1, 2))
    elif x.requires_grad:  # The gradient of the windows would take gigabytes.
        rows, columns = down[:, None] + xp.arange(side), 3 * across[:, None] + xp.arange(3 * side)
        lines = lines.take_along_dim(rows[:, :, None], 1)
        return lines.take_along_dim(columns[:, None], 2).reshape(x.shape)
    else:
        windows = lines.unfold(1, side, 1).unfold(2, 3 * side, 1)
    return windows[xp.arange(count), down, 3 * across].reshape(x.shape)


def shifted_each(rng, dtype, side=32, reach=4):
    """Small images, beside one padding of the batch and a crop of each."""

    def cropped(xp, x, steps):
        corners = zip(with_margin(xp, x, reach), (reach - steps).tolist(), strict=True)
        return xp.stack([image[i : i + side, j : j + side] for image, (i, j) in corners])

    count = 64 * images.IMAGES[0]
    return Case(
        (
            images.pixels(rng, (count, side, side, 3), dtype),
            rng.integers(-reach, reach + 1, (count, 2)),
        ),
        lambda x, steps: xo.shift(x, steps, (1, 2), batch_dims=1),
        *(functools.partial(cropped, xp) for xp in (np, torch)),
        vectorised=functools.partial(cropped_by_windows, reach=reach),
    )


def forward(rng, draw, peer, threads=None):
    case = draw(rng, "uint8")
    arrays = case.arrays if peer == "NumPy" else tuple(map(to_torch, case.arrays))
    functions = {"xla_ops": case.ours, peer: case.numpy if peer == "NumPy" else case.pytorch}
    if case.vectorised:
        xp = np if peer == "NumPy" else torch
        functions[f"{peer}, vectorised"] = functools.partial(case.vectorised, xp)
    contenders = {name: functools.partial(each, *arrays) for name, each in functions.items()}
    return Work(contenders, case.numpy(*case.arrays), None, case.tolerance, threads=threads)


def with_backward(rng, draw):
    case = draw(rng, "float32")
    x, *others = map(to_torch, case.arrays)
    cotangent = to_torch(rng.random(case.numpy(*case.arrays).shape, np.float32))

    def gradient(function):
        return torch.autograd.grad(function(x.requires_grad_(), *others), x, cotangent)[0]

    functions = {"xla_ops": case.ours, "PyTorch": case.pytorch}
    if case.vectorised:
        functions["PyTorch, vectorised"] = functools.partial(case.vectorised, torch)
    contenders = {name: functools.partial(gradient, each) for name, each in functions.items()}
    return Work(contenders, to_numpy(contenders["PyTorch"]()), None, 1e-4)


# These are also timed on one thread, and with a backward pass.
NATIVE = {
    "ragged": repeated,
    "segment_sum": functools.partial(reduced, how="sum"),
    "segment_max": functools.partial(reduced, how="max"),
    "pack": packed,
    "unpack": unpacked,
    "roll_each": rolled_each,
    "rot90_each": turned_each,
    "shift_each": shifted_each,
    "flip_each": mirrored_each,
}
OTHERS = {
    **{f"ragged_{mean}": functools.partial(repeated, mean=mean) for mean in (1, 100)},
    **{f"ragged_rows{width}": functools.partial(repeated, width=width) for width in (3, 64)},
    "ragged_80mb": functools.partial(repeated, scale=5),
    "segment_sum_100": functools.partial(reduced, how="sum", mean=100),
    "segment_sum_rows64": functools.partial(reduced, how="sum", width=64),
    **{name: functools.partial(plain, name=name) for name in dense.PLAIN},
    **{
        f"{name}_1mb": functools.partial(plain, name=name, shrink=4)
        for name in ("flip", "tile", "repeat", "fill")
    },
    "roll": rolled,
    "rot90": turned,
}


def rows():
    for prefix, peer in [("numpy", "NumPy"), *[("torch", "PyTorch")] * bool(torch)]:
        for name, draw in (NATIVE | OTHERS).items():
            yield f"{prefix}_{name}", functools.partial(forward, draw=draw, peer=peer)
        for name, draw in NATIVE.items():
            serial = functools.partial(forward, draw=draw, peer=peer, threads=1)
            yield f"{prefix}_{name}_serial", serial
    for name, draw in NATIVE.items() if torch else ():
        yield f"torch_{name}_grad", functools.partial(with_backward, draw=draw)


ROWS = dict(rows())
