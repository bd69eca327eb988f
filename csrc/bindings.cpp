// The module hybridqa._cpu_kernels.

#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu_kernels, module) { module.doc() = "hybridqa's CPU kernels"; }
