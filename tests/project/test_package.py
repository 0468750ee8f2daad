"""Importing, and the examples in docstrings and docs."""

import doctest
import inspect

import jax
import jax.numpy as jnp
import pytest

import xla_ops
from tests.support.helpers import ROOT, run_python
from tests.tables.signatures import SIGNATURES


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
