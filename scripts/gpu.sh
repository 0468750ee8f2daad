#!/usr/bin/env bash
# Tests or times xla_ops on an NVIDIA card, in an environment that exists. It installs nothing.
#
#   scripts/gpu.sh test [pytest's options]
#   scripts/gpu.sh time [rows and options of benchmarks.gpu]
#
# PYTHON is the interpreter, and RESULTS the folder that gets results as they come. A run stops
# after LIMIT seconds. JAX_PLATFORMS=cpu rehearses without a card.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3} results=${RESULTS:-build/gpu}
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu} XLA_OPS_NATIVE=0 PYTHONUNBUFFERED=1
export PYTHONPATH=src${PYTHONPATH:+:$PYTHONPATH}
# Several processes and libraries share the card.
export XLA_PYTHON_CLIENT_PREALLOCATE=false

if [[ $JAX_PLATFORMS != cpu ]] && ! nvidia-smi --list-gpus 2>/dev/null | grep ^GPU; then
    echo "No NVIDIA card: nvidia-smi is missing or lists none." \
        "To compile for one without it, run: make h100" >&2
    exit 1
fi

run() {
    mkdir -p "$results"
    timeout --foreground --signal INT --kill-after 20 "${LIMIT:-460}" "$python" "$@"
}

case ${1:-} in
check) ;;
test)
    # The other tests read the CPU's compiled programs, or need eight devices.
    tests=(tests/differential tests/every_op tests/ops tests/backends/jax/test_runs.py
        tests/backends/test_summaries.py tests/backends/test_gpu_faults.py)
    # A shared machine may have pytest plugins that do not work with these tests.
    export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1 TORCHINDUCTOR_COMPILE_THREADS=1
    run -m pytest -p xdist.plugin -q --gpu --tb short \
        -n auto --maxprocesses 16 --dist worksteal --results "$results/tests.jsonl" \
        "${tests[@]}" "${@:2}"
    ;;
time) run -m benchmarks.gpu --json "$results/times.json" "${@:2}" ;;
*)
    echo "usage: $0 test|time [options]" >&2
    exit 2
    ;;
esac
