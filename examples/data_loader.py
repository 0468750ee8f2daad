"""A PyTorch `DataLoader` whose workers pad, pack and augment each batch with xla_ops.

The data are made up: small images, each with a caption of its own length. To use your own, replace
`CaptionedImages`. This needs PyTorch.
"""

import time

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

import xla_ops

PADDING, IGNORED = 0, -100
BATCH, LONGEST = 128, 64


class CaptionedImages(Dataset):
    def __init__(self, count=8192):
        generator = torch.Generator().manual_seed(0)
        self.images = torch.randint(256, (count, 32, 32, 3), generator=generator, dtype=torch.uint8)
        lengths = torch.randint(1, LONGEST + 1, (count,), generator=generator).tolist()
        self.captions = torch.randint(1, 5000, (sum(lengths),), generator=generator).split(lengths)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.images[index], self.captions[index]


def augment(images):
    """Shifts, mirrors and turns each image in its own way. PyTorch seeds each worker apart."""
    count = len(images)
    images = xla_ops.shift(images, torch.randint(-4, 5, (count, 2)).numpy(), (1, 2), batch_dims=1)
    images = xla_ops.flip(images, 2, where=torch.rand(count).numpy() < 0.5, batch_dims=1)
    return xla_ops.rot90(images, torch.randint(4, (count,)).numpy(), (1, 2), batch_dims=1)


def collate(examples):
    """Works on NumPy views. Tensors do too, but a small call on them takes twice as long."""
    images, captions = zip(*examples, strict=True)
    # An array, since `segments` would make JAX arrays of a list, and JAX does not survive a fork.
    lengths = np.array([len(caption) for caption in captions])
    # Every full batch is packed into as many tokens, so that a compiled model sees one shape.
    capacity = len(examples) * LONGEST
    joined = torch.cat(captions).numpy()
    padded = xla_ops.unpack(joined, lengths, max_length=LONGEST, fill_value=PADDING)
    tokens = xla_ops.pack(padded, lengths, output_size=capacity, fill_value=PADDING)
    layout = xla_ops.segments(lengths, output_size=capacity)
    # Each token predicts the next one of its own caption. The padding has position 0 too.
    predicted = xla_ops.fill(tokens, IGNORED, where=layout.positions == 0)
    batch = {
        "images": augment(torch.stack(images).numpy()),
        "padded": padded,
        "tokens": tokens,
        "segment_ids": layout.ids,
        "positions": layout.positions,
        "targets": xla_ops.shift(predicted, -1, 0, fill_value=IGNORED),
    }
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def main():
    loader = DataLoader(CaptionedImages(), BATCH, shuffle=True, num_workers=2, collate_fn=collate)
    start, targets = time.perf_counter(), 0
    for batch in loader:
        targets += int((batch["targets"] != IGNORED).sum())
    print({name: tuple(tensor.shape) for name, tensor in batch.items()})
    print(f"{len(loader)} batches with {targets} targets in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
