"""Importing, and the examples in docstrings and docs."""

import doctest
import inspect
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import xla_ops
from tests.helpers import run_python

ROOT = Path(__file__).parent.parent


def run_examples(text, name, names):
    # A closing code fence would otherwise count as expected output.
    test = doctest.DocTestParser().get_doctest(text.replace("```", ""), names, name, name, 0)
    return doctest.DocTestRunner(verbose=False).run(test)


@pytest.mark.parametrize("name", xla_ops.__all__)
def test_docstring_example(name):
    function = getattr(xla_ops, name)
    results = run_examples(function.__doc__, name, {"jax": jax, "jnp": jnp, name: function})
    assert results.attempted > 0
    assert results.failed == 0


def test_examples_in_the_docs():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    results = [run_examples(page.read_text(encoding="utf-8"), page.name, {}) for page in pages]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_public_names_are_those_exported():
    assert sorted(name for name in vars(xla_ops) if name[0] != "_") == sorted(xla_ops.__all__)


REPEAT_OPTIONS = (
    "axis=None, *, output_size=None, fill_value=None, check=None, batch_dims=0, out_sharding=None"
)
# Released signatures may gain optional keywords, and must otherwise never change.
SIGNATURES = {
    "Segments": "(ids, positions, mask, ok)",
    "atleast_1d": "(*arrays)",
    "atleast_2d": "(*arrays)",
    "atleast_3d": "(*arrays)",
    "fill": "(x, value, *, where=None)",
    "fill_diagonal": "(x, value, wrap=False, *, offset=0, axes=None)",
    "fill_quantized": "(x, value, *, scale, zero_point, axis=None)",
    "flip": "(x, axis=None, *, lengths=None, batch_dims=0)",
    "fliplr": "(x)",
    "flipud": "(x)",
    "repeat": f"(x, repeats, {REPEAT_OPTIONS})",
    "repeat_interleave": f"(x, repeats=None, {REPEAT_OPTIONS})",
    "roll": "(x, shift, axis=None, *, batch_dims=0)",
    "rot90": "(x, k=1, axes=(0, 1), *, batch_dims=0)",
    "segments": "(counts=None, *, offsets=None, output_size=None, check=None)",
    "shift": "(x, steps, axis, *, fill_value=0, segment_ids=None, batch_dims=0)",
    "tile": "(x, reps, *, strict=False, out_sharding=None)",
    "zero": "(x)",
}


def test_signatures_are_pinned():
    def bare(function):
        parameters = inspect.signature(function).parameters.values()
        return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))

    assert {name: bare(getattr(xla_ops, name)) for name in xla_ops.__all__} == SIGNATURES


IMPORT_PROBE = """
import sys
import jax

settings = dict(jax.config.values)
import xla_ops

assert {name: jax.config.values[name] for name in settings} == settings
assert not {"torch", "dask"} & set(sys.modules)
# JAX refuses this once a backend has started.
jax.config.update("jax_num_cpu_devices", 3)
print(len(jax.devices("cpu")))
"""


def test_importing_has_no_side_effects():
    assert run_python("-c", IMPORT_PROBE) == "3\n"
