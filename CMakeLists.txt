# The CPU modules, hybridqa._cpu_kernels and hybridqa._engine. The CUDA module is a project of its
# own, in csrc/cuda.
cmake_minimum_required(VERSION 3.24)
project(hybridqa_cpu LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "hybridqa's kernels need GCC or Clang, not ${CMAKE_CXX_COMPILER_ID}")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

option(HYBRIDQA_SANITIZE "Build with AddressSanitizer, and fill scratch memory with NaN" OFF)
if(HYBRIDQA_SANITIZE)
  add_compile_definitions(HYBRIDQA_SANITIZE)
  add_compile_options(-fsanitize=address -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=address)
endif()
option(HYBRIDQA_SANITIZE_THREADS "Build with ThreadSanitizer, which suits the engine alone" OFF)
if(HYBRIDQA_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread -g1)
  add_link_options(-fsanitize=thread)
endif()
add_compile_options(-Wall -Wextra)
include_directories(csrc/cpu)

file(GLOB runtime_sources CONFIGURE_DEPENDS csrc/cpu/runtime/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/cpu/math/*.cpp csrc/cpu/ops/*.cpp)
file(GLOB step_sources CONFIGURE_DEPENDS csrc/cpu/engine/steps/*.cpp)

# NO_EXTRAS: link-time optimisation could carry code from one instruction set into another.
pybind11_add_module(_cpu_kernels NO_EXTRAS csrc/bindings.cpp ${runtime_sources})
# It is loaded without torch, so it must not bring an OpenMP that torch would then have to use.
pybind11_add_module(_engine NO_EXTRAS
  csrc/engine_bindings.cpp csrc/cpu/engine/program.cpp ${runtime_sources})
set_target_properties(_cpu_kernels _engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(_cpu_kernels PRIVATE -O1)  # what is in these two does no arithmetic
target_compile_options(_engine PRIVATE -O1)
if(APPLE AND OpenMP_CXX_FOUND AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # A second libomp beside torch's aborts the process. So none is linked: a Python module may leave
  # symbols undefined, and these are found in torch's copy, which is loaded first.
  target_compile_options(_cpu_kernels PRIVATE "SHELL:${OpenMP_CXX_FLAGS}")
  target_include_directories(_cpu_kernels PRIVATE ${OpenMP_CXX_INCLUDE_DIRS})
elseif(OpenMP_CXX_FOUND AND NOT APPLE)
  target_link_libraries(_cpu_kernels PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "This compiler cannot use torch's OpenMP, so hybridqa's CPU kernels will use one thread")
endif()

# Compiles `sources` into the namespace of a set and a type, with the flags that follow them.
function(add_variant target set real sources)
  add_library(${target} OBJECT ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_definitions(${target} PRIVATE
    HYBRIDQA_VARIANT=${set}_${real}
    HYBRIDQA_TABLE=${set}_${real}_kernels
    HYBRIDQA_DOUBLE=$<STREQUAL:${real},double>)
  # The loops are vectorised by hand; -O3 would only multiply their remainders.
  target_compile_options(${target} PRIVATE
    ${ARGN} -ffp-contract=fast -fno-tree-vectorize $<$<NOT:$<BOOL:${HYBRIDQA_SANITIZE}>>:-O2>)
  # On Arm, GCC's early scheduling hoists a tile's loads and then spills its sums.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endfunction()

function(add_instruction_set set)
  add_variant(${set}_float ${set} float "${kernel_sources}" ${ARGN})
  add_variant(${set}_double ${set} double "${kernel_sources}" ${ARGN})
  add_variant(${set}_float_steps ${set} float "${step_sources}" ${ARGN})
  target_link_libraries(_cpu_kernels PRIVATE ${set}_float ${set}_double)
  target_link_libraries(_engine PRIVATE ${set}_float ${set}_float_steps)
endfunction()

add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mfma)
  target_compile_definitions(_cpu_kernels PRIVATE HYBRIDQA_X86_SETS)
  target_compile_definitions(_engine PRIVATE HYBRIDQA_X86_SETS)
endif()
