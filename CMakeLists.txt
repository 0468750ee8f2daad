# The optional CPU kernels. Where this fails, pyproject.toml has a pure package installed instead.
cmake_minimum_required(VERSION 3.18)
project(xla_ops LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import jaxlib.version as v, pathlib; print(v.__version__, pathlib.Path(v.__file__).parent.as_posix(), sep=';', end='')"
  OUTPUT_VARIABLE jaxlib)
list(POP_FRONT jaxlib jaxlib_version jaxlib_folder)

set(sources interface.cc gathers.cc planes.cc checks.cc support.cc xla.cc)
list(TRANSFORM sources PREPEND src/xla_ops/_native/)

# A plain library for ctypes, with one name on every system.
function(add_kernels name)
  add_library(${name} MODULE ${sources})
  set_target_properties(${name} PROPERTIES PREFIX lib SUFFIX .so CXX_VISIBILITY_PRESET hidden)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_compile_definitions(${name} PRIVATE XLA_OPS_JAXLIB_VERSION="${jaxlib_version}")
  target_include_directories(${name} SYSTEM PRIVATE "${jaxlib_folder}/include")
  target_link_libraries(${name} PRIVATE Threads::Threads)
  install(TARGETS ${name} LIBRARY DESTINATION xla_ops/_native)
endfunction()

add_kernels(kernels)

# A second library, so that no inline function compiled for AVX2 can be linked into the first.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -mavx2)
check_cxx_source_compiles("#include <cpuid.h>\nint main() { return bit_AVX2; }" has_avx2)
if(has_avx2)
  add_kernels(kernels_avx2 -mavx2 -mf16c)
  target_compile_definitions(kernels PRIVATE XLA_OPS_HAS_AVX2_BUILD)
endif()
