# The CPU module, hybridqa._cpu_kernels. The CUDA module is a project of its own, in csrc/cuda.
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

# NO_EXTRAS: link-time optimisation could carry code from one instruction set into another.
pybind11_add_module(_cpu_kernels NO_EXTRAS csrc/bindings.cpp)
