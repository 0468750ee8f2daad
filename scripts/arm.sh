#!/usr/bin/env bash
# Installs an aarch64 wheel and the tests' requirements beside a Python for Arm, and writes
# FOLDER/python, which runs that Python under QEMU. Both come from conda-forge, so nothing needs root.
# Usage: arm.sh FOLDER WHEEL
set -euo pipefail
folder=$(realpath "$1")
wheel=$2
version=3.12

if ! command -v micromamba >/dev/null; then
    echo "The emulator and its Python come from conda-forge. Put micromamba on the path." >&2
    exit 1
fi
create=(micromamba create --quiet --yes --no-pyc --override-channels --channel conda-forge)
if [[ ! -e $folder/emulated ]]; then
    "${create[@]}" --prefix "$folder/qemu" qemu-execve-aarch64
    CONDA_OVERRIDE_GLIBC=2.28 "${create[@]}" --prefix "$folder/system" --platform linux-aarch64 \
        python=$version libstdcxx sysroot_linux-aarch64=2.28
    touch "$folder/emulated"
fi

packages=$folder/system/lib/python$version/site-packages
rm -rf "$packages"
python -m pip install --quiet --no-compile --target "$packages" --python-version $version \
    --only-binary :all: --platform=manylinux{_2_28,_2_27,2014}_aarch64 "$wheel[test]"

# The kernel cannot start an Arm program, so Python must start its subprocesses through this too.
cat >"$folder/python" <<END
#!/bin/sh
export PYTHONEXECUTABLE="$folder/python" PYTHONHOME="$folder/system"
# Under emulation, compiling JAX's modules takes most of a minute.
export PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX="$folder/bytecode"
exec "$folder/qemu/bin/qemu-execve-aarch64" -cpu neoverse-n1 \\
    -L "$folder/system/aarch64-conda-linux-gnu/sysroot" "$folder/system/bin/python$version" "\$@"
END
chmod +x "$folder/python"
