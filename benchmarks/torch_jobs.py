"""Whole programs in PyTorch: compiled training steps, embedding bags and a data loader."""

import functools

import numpy as np

import xla_ops as xo
from benchmarks import graphs, hosts, jobs, ragged
from benchmarks.eager import in_turn
from benchmarks.work import Work, to_numpy, to_torch, torch

if torch:
    from torch.nn import functional

    from examples import data_loader


def summed_by_ids(terms, ids, count):
    return terms.new_zeros((count, *terms.shape[1:])).index_add(0, ids, terms)


def gathered_by_hand(x, weights, senders, receivers, degrees):
    return summed_by_ids(x.index_select(0, senders) * weights[..., None], receivers, len(degrees))


def convolution_loss(propagate, parameters, features, weights, labels, *edges):
    *layers, readout = parameters
    for layer in layers:
        features = propagate(features @ layer, weights, *edges).relu()
    return functional.cross_entropy(features @ readout, labels)


def attend(hidden, sending, receiving, senders, _, degrees, softmax=xo.segment_softmax):
    logits = sending.index_select(0, senders) + xo.repeat(
        receiving, degrees, 0, output_size=len(senders)
    )
    weights = softmax(functional.leaky_relu(logits), counts=degrees)
    return xo.segment_reduce(hidden, counts=degrees, indices=senders, weights=weights)


def softmax_by_ids(logits, ids, count):
    places, lowest = (
        ids[:, None].expand(logits.shape),
        logits.new_full((count, logits.shape[1]), -np.inf),
    )
    top = lowest.scatter_reduce(0, places, logits.detach(), "amax")
    powers = (logits - top.index_select(0, ids)).exp()
    return powers / summed_by_ids(powers, ids, count).index_select(0, ids)


def attend_by_hand(hidden, sending, receiving, senders, receivers, degrees):
    logits = sending.index_select(0, senders) + receiving.index_select(0, receivers)
    weights = softmax_by_ids(functional.leaky_relu(logits), receivers, len(degrees))
    return gathered_by_hand(hidden, weights, senders, receivers, degrees)


def attention_loss(attention, parameters, features, labels, *edges):
    projection, to_send, to_receive, readout = parameters
    hidden = (features @ projection).reshape(len(features), *to_send.shape)
    sending, receiving = ((hidden * vector).sum(-1) for vector in (to_send, to_receive))
    gathered = functional.elu(attention(hidden, sending, receiving, *edges))
    return functional.cross_entropy(gathered.reshape(len(features), -1) @ readout, labels)


def compiled_job(ours, theirs, parameters, *data):
    """Our compiled step, beside the same step run eagerly and compiled scatters."""
    torch.compiler.reset()
    parameters = [to_torch(np.float32(parameter)).requires_grad_() for parameter in parameters]
    data = [to_torch(np.int64(each) if each.dtype.kind == "i" else each) for each in data]

    def step(loss):
        gradients = torch.autograd.grad(loss(parameters, *data), parameters)
        return torch.cat([gradient.ravel() for gradient in gradients])

    compiled = functools.partial(torch.compile, fullgraph=True)
    losses = {"xla_ops": compiled(ours), "eager": ours, "PyTorch": compiled(theirs)}
    expected = to_numpy(step(theirs))
    contenders = {name: functools.partial(step, loss) for name, loss in losses.items()}
    return Work(contenders, expected, None, 1e-3, 1e-3 * np.abs(expected).max())


def graph_convolution(rng, width=50):
    return compiled_job(
        functools.partial(convolution_loss, graphs.gathered),
        functools.partial(convolution_loss, gathered_by_hand),
        *jobs.convolution_inputs(rng, width),
    )


def graph_attention(rng, heads, width):
    losses = (functools.partial(attention_loss, each) for each in (attend, attend_by_hand))
    return compiled_job(*losses, *jobs.attention_inputs(rng, heads, width))


def bags(rng, dtype, width=64, mean=20, vocabulary=50_000):
    """Each call sums about ten million values from one table, in new bags."""
    table = to_torch(rng.random((vocabulary, width), np.float32)).to(getattr(torch, dtype))

    def draw():
        counts = ragged.geometric(mean)(rng, rng.uniform(2.25, 2.75) * ragged.OUTPUTS / width)
        offsets = np.cumulative_sum(counts, dtype=np.int64, include_initial=True)
        return to_torch(np.int64(graphs.power_law(rng, vocabulary, offsets[-1]))), to_torch(offsets)

    def ours(indices, offsets):
        return xo.segment_reduce(table, offsets=offsets, indices=indices)

    def theirs(indices, offsets):
        return functional.embedding_bag(
            indices, table, offsets, mode="sum", include_last_offset=True
        )

    calls = [draw() for _ in range(8)]
    contenders = {"xla_ops": in_turn(ours, calls), "PyTorch": in_turn(theirs, calls)}
    return Work(contenders, to_numpy(theirs(*calls[0])), None, 1e-4 if dtype == "float32" else 2e-2)


def augmented_by_hand(images):
    count = len(images)
    images = hosts.cropped_by_windows(torch, images, torch.randint(-4, 5, (count, 2)), 4)
    is_mirrored = torch.rand(count) < 0.5
    images[is_mirrored] = images[is_mirrored].flip(2)
    turns = torch.randint(4, (count,))
    for quarters in (1, 2, 3):
        (chosen,) = (turns == quarters).nonzero(as_tuple=True)
        images[chosen] = images[chosen].rot90(quarters, (1, 2))
    return images


def collated_by_hand(examples):
    """`data_loader.collate` in plain PyTorch."""
    images, captions = zip(*examples, strict=True)
    lengths = torch.tensor([len(caption) for caption in captions])
    tokens, capacity = torch.cat(captions), len(examples) * data_loader.LONGEST
    ids, positions = (torch.arange(data_loader.LONGEST) < lengths[:, None]).nonzero(as_tuple=True)
    padded = tokens.new_full((len(examples), data_loader.LONGEST), data_loader.PADDING)
    padded[ids, positions] = tokens
    targets = torch.where(positions[1:] > 0, tokens[1:], data_loader.IGNORED)

    def filled(vector, value):
        return functional.pad(vector, (0, capacity - len(vector)), value=value)

    return {
        "images": augmented_by_hand(torch.stack(images)),
        "padded": padded,
        "tokens": filled(tokens, data_loader.PADDING),
        "segment_ids": filled(ids, len(examples)),
        "positions": filled(positions, 0),
        "targets": filled(targets, data_loader.IGNORED),
    }


def loader(_, batch, batches=16):
    """What a worker of the example's loader does for each batch, on its one thread."""
    data = data_loader.CaptionedImages(batch * batches)

    def load(collate, first):
        torch.default_generator.manual_seed(first)
        return tuple(collate([data[index] for index in range(first, first + batch)]).values())

    calls = [(first,) for first in range(0, len(data), batch)]
    contenders = {
        name: in_turn(functools.partial(load, collate), calls)
        for name, collate in [("xla_ops", data_loader.collate), ("PyTorch", collated_by_hand)]
    }
    return Work(contenders, to_numpy(load(collated_by_hand, 0)), None, threads=1)


def rows():
    yield "torch_compiled_convolution_50", graph_convolution
    for heads, width in [(4, 8), (8, 8), (1, 100)]:
        attention = functools.partial(graph_attention, heads=heads, width=width)
        yield f"torch_compiled_graph_{heads * width}", attention
    for dtype in ("float32", "bfloat16"):
        yield f"torch_bags_{dtype}", functools.partial(bags, dtype=dtype)
    for batch in (32, 256):
        yield f"torch_loader_{batch}", functools.partial(loader, batch=batch)


ROWS = dict(rows()) if torch else {}
