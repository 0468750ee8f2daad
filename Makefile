# Each target makes its own virtual environment from PYTHON, which must be 3.11 or newer.
PYTHON ?= python3
VENVS ?= .venv
# Extra requirements for a new environment, such as PINS="jax==0.10.2".
PINS ?=
# What a new environment installs: the clone, or the path of a wheel.
PACKAGE ?= --editable .

EXTRAS_test = [test]
EXTRAS_lint = [lint]
EXTRAS_bench = [bench]
EXTRAS_notebooks = [notebooks]
EXTRAS_docs = [docs]
EXTRAS_gpu = [test,bench]
EXTRAS_h100 = [bench]
EXTRAS_v5e = [bench]

ACCELERATORS ?= h100 v5e
# JAX's build for the card. For an older driver, pass GPU_JAX="jax[cuda12]".
GPU_JAX ?= jax[cuda13]
NEEDS_gpu = "$(GPU_JAX)"
NEEDS_h100 = "jax[cuda13-local]" nvidia-cuda-nvcc
NEEDS_v5e = "jax[tpu]"
# The interpreter of an environment that exists. Nothing is then installed.
GPU_PYTHON ?=
ON_GPU = PYTHON=$(or $(GPU_PYTHON),$(VENVS)/gpu/bin/python) scripts/gpu.sh

DIST ?= dist
PLATFORMS ?= manylinux_2_27_x86_64 manylinux_2_27_aarch64 macosx_11_0_arm64
# XLA refuses handlers that are newer than itself, so wheels use the oldest jaxlib's headers.
WHEEL_TOOLS = jaxlib==0.10.2 "ziglang~=0.17.1" "auditwheel>=6.8" build scikit-build-core cmake ninja
WITH_WHEEL_TOOLS = PATH="$(abspath $(VENVS))/wheels/bin:$$PATH"
ARM = $(abspath $(VENVS))/arm
# An aarch64 wheel that exists. Otherwise `make arm` builds one.
ARM_WHEEL ?=
# One test builds a library, for the emulated processor.
ARM_CXX = $(abspath $(wildcard $(VENVS)/wheels/lib/*/site-packages/ziglang/zig)) c++ -target aarch64-linux-gnu.2.27

NATIVE = src/xla_ops/_native
NATIVE_SOURCES = $(wildcard $(NATIVE)/*.cc $(NATIVE)/*.h $(NATIVE)/kernels/*.h)
INTERFACE = $(filter-out %/xla.cc,$(wildcard $(NATIVE)/*.cc))
STRICT_CXX = $(CXX) -std=c++17 -Wall -Wextra -Werror -pthread -I$(NATIVE)
# The thread sanitizer cannot share a build with the others.
SANITIZED = plain $(if $(filter x86_64,$(shell uname -m)),avx2) threads
FLAGS_plain = -fsanitize=address,undefined
FLAGS_avx2 = $(FLAGS_plain) -mavx2 -mf16c
FLAGS_threads = -fsanitize=thread -DWATCHES_RACES
# GCC's thread sanitizer fails at random where Linux randomises 32 bits of an address.
RUNNER_threads = $(if $(filter Linux,$(shell uname)),setarch -R)

.PHONY: demo test sanitize lint bench sweep notebooks docs wheels arm arm-demo
.PHONY: accelerators h100 v5e gpu gpu-ready gpu-test gpu-bench
.PRECIOUS: $(VENVS)/%/created $(VENVS)/%/installed

demo: $(VENVS)/demo/installed
	$(VENVS)/demo/bin/python examples/label_text.py

# A mistake in the C++ must stop the tests' install, not leave a pure package.
test: export XLA_OPS_REQUIRE_NATIVE = $(if $(filter 0,$(XLA_OPS_NATIVE)),0,1)
test: $(VENVS)/test/installed
	$(VENVS)/test/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal $(ARGS)

sanitize: $(SANITIZED:%=sanitize-%)

sanitize-%:
	mkdir -p build
	$(STRICT_CXX) $(FLAGS_$*) -Og -g1 -fno-sanitize-recover=all tests/native/fuzz.cc \
		$(INTERFACE) -o build/fuzz-$*
	$(RUNNER_$*) build/fuzz-$* $(ARGS)

lint: $(VENVS)/lint/installed
	$(VENVS)/lint/bin/ruff check .
	$(VENVS)/lint/bin/ruff format --check .
	$(VENVS)/lint/bin/lint-imports --no-cache
	$(VENVS)/lint/bin/mypy
	$(VENVS)/lint/bin/mypy tests/project/inferred_types.py
	$(VENVS)/lint/bin/clang-format --dry-run --Werror $(NATIVE_SOURCES) tests/native/fuzz.cc
	$(CC) -std=c99 -Wall -Wextra -Werror -fsyntax-only -xc -include $(NATIVE)/interface.h /dev/null
	$(STRICT_CXX) -O1 -fPIC -shared $(INTERFACE) -o /dev/null
	$(STRICT_CXX) -O1 -c $(NATIVE)/xla.cc -o /dev/null -DXLA_OPS_JAXLIB_VERSION='""' \
		-isystem "$$($(VENVS)/lint/bin/python -c 'import jax; print(jax.ffi.include_dir())')"

bench: $(VENVS)/bench/installed
	$(VENVS)/bench/bin/python -m benchmarks $(ARGS)

sweep: $(VENVS)/bench/installed
	$(VENVS)/bench/bin/python -m benchmarks.sweep $(ARGS)

accelerators: $(ACCELERATORS)

h100 v5e: %: $(VENVS)/%/installed
	$(VENVS)/$@/bin/python -m benchmarks.accelerators $@ $(ARGS)

# In turn, so that nothing else runs during the benchmark.
gpu:
	$(MAKE) --no-print-directory gpu-test ARGS=
	$(MAKE) --no-print-directory gpu-bench

gpu-ready:
	@$(ON_GPU) check
	$(if $(GPU_PYTHON),,$(MAKE) --no-print-directory $(VENVS)/gpu/installed)

gpu-test: gpu-ready
	$(ON_GPU) test $(ARGS)

gpu-bench: gpu-ready
	$(ON_GPU) time $(ARGS)

# ARGS=--inplace stores the new outputs.
notebooks: $(VENVS)/notebooks/installed
	PATH="$(abspath $(VENVS))/notebooks/bin:$$PATH" jupyter execute $(ARGS) notebooks/*.ipynb

docs: $(VENVS)/docs/installed
	$(VENVS)/docs/bin/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

wheels: $(VENVS)/wheels/installed
	$(WITH_WHEEL_TOOLS) scripts/wheels.sh $(DIST) $(PLATFORMS)

arm: arm-demo
	CXX="$(ARM_CXX)" $(ARM)/python -m pytest -q -n auto --maxprocesses 4 tests/native \
		tests/differential --cases 1 -k "not test_differential or jit- or numpy" $(ARGS)

arm-demo: $(VENVS)/wheels/installed
	mkdir -p $(ARM)
	$(if $(ARM_WHEEL),,$(MAKE) wheels DIST=$(ARM)/dist PLATFORMS=manylinux_2_27_aarch64)
	$(WITH_WHEEL_TOOLS) scripts/arm.sh $(ARM) $(or $(ARM_WHEEL),$(ARM)/dist/*.whl)
	$(ARM)/python examples/label_text.py >$(ARM)/demo.log
	grep "match a plain Python loop" $(ARM)/demo.log
	grep "ran natively" $(ARM)/demo.log

$(VENVS)/wheels/installed: $(VENVS)/wheels/created
	$(@D)/bin/python -m pip install --quiet $(WHEEL_TOOLS)
	touch $@

# These have no use for the CPU's kernels.
$(foreach name,gpu h100 v5e,$(VENVS)/$(name)/installed): export SKBUILD_WHEEL_CMAKE = false

$(VENVS)/%/created: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	touch $@

$(VENVS)/%/installed: $(VENVS)/%/created CMakeLists.txt $(NATIVE_SOURCES)
	$(@D)/bin/python -m pip install --quiet $(PACKAGE)"$(EXTRAS_$*)" $(NEEDS_$*) $(PINS)
	touch $@
