#!/usr/bin/env bash
# Builds the sdist, and from it a wheel with the kernels for each platform. `make wheels` runs this
# with the tools on the path. Zig's package holds a Clang that compiles for any of them, and links
# the C++ runtime statically.
# Usage: wheels.sh FOLDER PLATFORM...
set -euo pipefail
dist=$1
shift

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
zig=$(python -c 'import ziglang; print(ziglang.__path__[0])')/zig

rm -f "$dist"/xla_ops-*.{whl,tar.gz}
python -m build --quiet --no-isolation --sdist --outdir "$dist"
tar -xzf "$dist"/xla_ops-*.tar.gz -C "$scratch" --strip-components 1

build_wheel() {
    local platform=$1 log=$scratch/$1.log system=Linux processor target
    # Without -Bsymbolic, the `new` of a libstdc++ that was loaded globally replaces our own. Our
    # runtime crashes on the exception that it throws.
    local linking="-s -Wl,-Bsymbolic"
    # Each asks for the same system as jaxlib's own wheel does.
    case $platform in
    manylinux_2_27_x86_64) processor=x86_64 target=x86_64-linux-gnu.2.27 ;;
    manylinux_2_27_aarch64) processor=aarch64 target=aarch64-linux-gnu.2.27 ;;
    # Zig ignores the -bundle that CMake passes here.
    macosx_11_0_arm64) system=Darwin processor=arm64 target=aarch64-macos.11.0 linking="-s -shared" ;;
    *) echo "There is no recipe for $platform." >&2 && exit 2 ;;
    esac
    # Flags that the user set for this machine, such as -march=native, must not reach a wheel.
    # CMake's probes link nothing, or Zig would build its runtime again for each one's flags.
    CXXFLAGS="-g0 -Wall -Wextra -Werror" LDFLAGS=$linking XLA_OPS_REQUIRE_NATIVE=1 \
        _PYTHON_HOST_PLATFORM=$platform \
        python -m build --no-isolation --wheel --outdir "$dist" "$scratch" \
        -Ccmake.define.CMAKE_CXX_COMPILER="$zig;c++;-target;$target" \
        -Ccmake.define.CMAKE_SYSTEM_NAME=$system -Ccmake.define.CMAKE_SYSTEM_PROCESSOR=$processor \
        -Ccmake.define.CMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY \
        -Ccmake.define.CMAKE_CXX_COMPILER_ID_TEST_FLAGS_FIRST=-c -Cinstall.strip=false \
        >"$log" 2>&1 || { cat "$log" >&2 && exit 1; }
    if [[ $system == Linux ]]; then
        auditwheel show --json "$dist"/xla_ops-*-"$platform".whl >"$log"
        if ! grep -qE "overall_tag.*manylinux_2_(1[0-9]|2[0-7])_$processor" "$log"; then
            cat "$log" >&2
            echo "The wheel needs more of the system than $platform allows." >&2 && exit 1
        fi
    fi
}

# Zig builds its runtime on one core, which takes minutes the first time.
builds=()
for platform; do
    build_wheel "$platform" &
    builds+=($!)
done
failed=0
for build in "${builds[@]}"; do wait "$build" || failed=1; done
((!failed)) && ls "$dist"/xla_ops-*
