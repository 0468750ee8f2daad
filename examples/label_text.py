"""Give every byte of a real text its line number and its word's rarity, under `jit`.

A byte-level language model needs such features at the resolution of its input. The text is the
language reference that ships with Python, so nothing is downloaded.
"""

import math
import re
import statistics
import timeit
from collections import Counter
from pydoc_data.topics import topics

import jax
import jax.numpy as jnp
import numpy as np

import xla_ops

text = "".join(topics.values()).encode().strip()
lines = text.splitlines(keepends=True)
words = re.findall(rb"\S+\s*", text)
frequency = Counter(word.strip() for word in words)
rarity = [-math.log2(frequency[word.strip()] / len(words)) for word in words]
# A fixed capacity lets one compiled program serve any text with as many lines and words.
capacity = -(-len(text) // 4096) * 4096


@jax.jit
def with_xla_ops(line_lengths, word_lengths, rarity):
    return (
        xla_ops.repeat_interleave(line_lengths, output_size=capacity, fill_value=-1),
        xla_ops.repeat(rarity, word_lengths, output_size=capacity, fill_value=0),
    )


@jax.jit
def with_jax_numpy(line_lengths, word_lengths, rarity):
    # jnp.repeat pads with the last element, so the padding has to be masked afterwards.
    inside = jnp.arange(capacity) < line_lengths.sum()
    numbers = jnp.repeat(jnp.arange(len(line_lengths)), line_lengths, total_repeat_length=capacity)
    rarities = jnp.repeat(rarity, word_lengths, total_repeat_length=capacity)
    return jnp.where(inside, numbers, -1), jnp.where(inside, rarities, 0)


def with_plain_python():
    padding = capacity - len(text)
    numbers = [number for number, line in enumerate(lines) for _ in line]
    rarities = [bits for bits, word in zip(rarity, words, strict=True) for _ in word]
    return np.int32(numbers + [-1] * padding), np.float32(rarities + [0] * padding)


def main():
    line_lengths, word_lengths = (jnp.array(np.int32(list(map(len, p)))) for p in (lines, words))
    inputs = line_lengths, word_lengths, jnp.array(np.float32(rarity))
    print(f"Python's language reference: {len(text):,} bytes, {len(lines):,} lines, ", end="")
    print(f"{len(words):,} words.")

    contenders = {"jax.numpy": with_jax_numpy, "xla_ops": with_xla_ops}
    expected = with_plain_python()
    for function in contenders.values():
        for result, reference in zip(function(*inputs), expected, strict=True):
            np.testing.assert_array_equal(result, reference)
    print("Each byte's line number and word rarity match a plain Python loop.\n")

    seconds = {name: [] for name in contenders}
    for _ in range(25):
        for name, function in contenders.items():
            timer = timeit.Timer(lambda f=function: jax.block_until_ready(f(*inputs)))
            seconds[name].append(timer.timeit(3) / 3)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print("Median times:")
    for name, median in medians.items():
        print(f"{name:>10}: {median * 1e3:6.2f} ms")
    ratio = medians["jax.numpy"] / medians["xla_ops"]
    print(f"\nxla_ops runs at {ratio:.1f}x the speed of jax.numpy on this {jax.default_backend()}.")
    if "custom_call @xla_ops" in with_xla_ops.lower(*inputs).as_text():
        print("It ran natively, on its C++ kernels.")
    else:
        print("It ran on portable XLA operations. On a CPU, `python -m xla_ops` says why.")


if __name__ == "__main__":
    main()
