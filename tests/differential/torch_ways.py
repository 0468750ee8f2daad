"""The ways of running an op on PyTorch tensors."""

import functools
from unittest import mock

import numpy as np
import torch
from torch.autograd import forward_ad

from tests.differential import hosts
from tests.differential.batches import draw_batch
from tests.differential.trial import Way
from tests.support.backends import ALL, from_torch, to_torch
from xla_ops._backends.torch import checks


def laid_out(draw, array, device="cpu"):
    """Dense, permuted or strided. Complex numbers may also be conjugated lazily."""
    tensor, layout = on(device, array), draw.choice(["dense", "permuted", "strided"])
    if layout == "permuted":
        order = draw.rng.permutation(array.ndim)
        tensor = on(device, array.transpose(order)).permute(order.argsort().tolist())
    if layout == "strided":
        tensor = on(device, np.stack([array, array], -1))[..., 1]
    return tensor.conj().resolve_conj().conj() if draw.chance() else tensor


def on(device, array):
    return to_torch(array).to(device)


def on_host_arrays(run, place):
    def on_host(arguments, seeds):
        arguments = list(map(place, arguments))
        result, derivatives = run(arguments, list(map(place, seeds)))
        assert result.device == arguments[0].device
        return from_torch(result), list(map(from_torch, derivatives))

    return on_host


def with_autograd(trial, function, place=to_torch):
    def run(arguments, seeds):
        given = dict(zip(trial.arguments, arguments, strict=True))
        if trial.derivative is None:
            return function(*arguments), []
        if trial.derivative == "jvp":
            with forward_ad.dual_level():
                for place, seed in zip(trial.variables, seeds, strict=True):
                    given[place] = forward_ad.make_dual(given[place], seed)
                result, tangent = forward_ad.unpack_dual(function(*given.values()))
            return result, [torch.zeros_like(result) if tangent is None else tangent]
        leaves = [given[place].requires_grad_() for place in trial.variables]
        result = function(*arguments)
        # This raises for a leaf that has left the graph.
        return result, torch.autograd.grad(result, leaves, seeds)

    return on_host_arrays(run, place)


def eager(trial):
    return with_autograd(trial, trial.call)


def in_any_layout(trial, device="cpu"):
    return with_autograd(trial, trial.call, functools.partial(laid_out, trial.draw, device=device))


def compiled(backend, device, trial):
    torch.compiler.reset()
    # With `dynamic`, Python's floats become symbols, and PyTorch makes 0.0 of a symbol's -0.0.
    has_constant_value = any(trial.case.operands[place].is_data for place in trial.constants)
    dynamic = trial.notes["dynamic"] = trial.draw.chance(0.25) and not has_constant_value
    function = torch.compile(trial.call, fullgraph=True, backend=backend, dynamic=dynamic)
    return with_autograd(trial, function, functools.partial(on, device))


def with_func(trial, device="cpu"):
    function = trial.call
    for _ in trial.batch.examples.shape:
        axes = tuple(0 if place in trial.batch.mapped else None for place in trial.arguments)
        function = torch.func.vmap(function, axes)

    def run(arguments, seeds):
        given = dict(zip(trial.arguments, arguments, strict=True))
        point = tuple(given[place] for place in trial.variables)

        def of_variables(*values):
            return function(*(given | dict(zip(trial.variables, values, strict=True))).values())

        if trial.derivative is None:
            return function(*arguments), []
        if trial.derivative == "jvp":
            result, tangent = torch.func.jvp(of_variables, point, tuple(seeds))
            return result, [tangent]
        result, pullback = torch.func.vjp(of_variables, *point)
        return result, pullback(seeds[0])

    return on_host_arrays(run, functools.partial(on, device))


def nonempty_batch(trial):
    """PyTorch cannot map over no examples."""
    while not (batch := draw_batch(trial)).examples.size:
        pass
    return batch


def way(build, **options):
    options = {"derivatives": (None, "vjp", "vjp", "jvp")} | options
    return Way("torch", build, lacks=ALL["torch"].lacks, **options)


def compiled_way(backend, share, device="cpu"):
    # In a graph, NumPy arrays are traced like tensors, and there is no forward mode.
    options = {"forms": ("python", "own"), "derivatives": (None, "vjp"), "share": share}
    options["largest_constants"] = 5000  # Dynamo traces a list entry by entry.
    return way(functools.partial(compiled, backend, device), words_known_faults=False, **options)


def off_the_cpu(way, share):
    """The same way, with what another device does about a fault."""
    cannot_raise = functools.partial(mock.patch.object, checks, "can_raise", lambda *_: False)
    return way._replace(
        build=hosts.within(cannot_raise, way.build), on_fault="poisons", share=share
    )


WAYS = {
    "torch": way(eager, traces="never", share=2),
    "torch_func": way(with_func, traces="sometimes", batch=nonempty_batch, share=1),
    "torch_compile": compiled_way("aot_eager", share=0.5),
    # This builds C++ for every case, so only a deep run has more than test_custom_ops.py picks.
    "torch_inductor": compiled_way("inductor", share=0.1),
}
WAYS["torch_native"] = hosts.native(WAYS["torch"], in_any_layout)._replace(share=3)
WAYS["torch_no_kernels"] = hosts.without_kernels(WAYS["torch"])
WAYS["torch_compile_no_kernels"] = hosts.without_kernels(WAYS["torch_compile"])
WAYS["torch_func_poison"] = off_the_cpu(WAYS["torch_func"], share=0.5)
WAYS["torch_compile_poison"] = off_the_cpu(WAYS["torch_compile"], share=0.2)

if "torch-cuda" in ALL:
    ON_CUDA = {
        "cuda": way(functools.partial(in_any_layout, device="cuda"), traces="never", share=3),
        "cuda_func": WAYS["torch_func"]._replace(
            build=functools.partial(with_func, device="cuda"), on_fault="poisons"
        ),
        "cuda_inductor": compiled_way("inductor", 0.5, "cuda")._replace(on_fault="poisons"),
    }
    for name in ("cuda_func", "cuda_inductor"):  # docs/limits.md has their limits for float8.
        ON_CUDA[name] = ON_CUDA[name]._replace(
            lacks=lambda t: ALL["torch"].lacks(t) or np.dtype(t).name.startswith("float8")
        )
    WAYS |= {name: each._replace(is_on_gpu=True) for name, each in ON_CUDA.items()}
