"""The CPU kernels under AddressSanitizer, where each scratch buffer also starts out as NaN."""

import os
import re
import sys

import pytest

from tests.csrc.programs import copy_sources, run

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

COMPILER = os.environ.get("CXX", "c++")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy of the package and its tests, with a sanitised module."""
    pybind11 = pytest.importorskip("pybind11")
    folder = copy_sources(tmp_path_factory.mktemp("sanitizer") / "tree", "tests")
    run(
        *("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", "-DHYBRIDQA_SANITIZE=ON"),
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={folder / 'hybridqa'}",
    )
    run("cmake", "--build", folder / "build")
    return folder


def sanitized_python(tree, *arguments, succeeds=True):
    # Without libstdc++ loaded from the start, the first C++ exception aborts.
    names = ("libasan.so", "libstdc++.so")
    return run(
        sys.executable,
        *arguments,
        cwd=tree,
        succeeds=succeeds,
        LD_PRELOAD=" ".join(run(COMPILER, f"-print-file-name={name}").strip() for name in names),
        ASAN_OPTIONS="detect_leaks=0",
        PYTHONPATH=os.pathsep.join([str(tree), str(tree / "kernels")]),
    )


def test_the_kernels_run_clean(tree):
    files = ["ops/test_agreement.py", "ops/test_padding.py", "ops/test_layouts.py"]
    files += ["csrc/test_work_splitting.py", "ops/test_bfloat16.py", "qa/network/test_folding.py"]
    files.append("training/test_muon.py")
    options = ["-q", "-x", "-s", "-k", "cpu-", "-m", "not slow"]
    output = sanitized_python(tree, "-m", "pytest", *options, *(f"tests/{x}" for x in files))
    assert re.search(r"\d{3,} passed", output)


def test_an_overrun_would_be_caught(tree):
    """The registered op trusts its lengths; the public function would have refused these."""
    program = """
import torch
import hybridqa.ops
x = torch.ones(1, 4, 64)
torch.ops.hybridqa.cpu_bidaf_attention(x, x, torch.tensor([5]), torch.tensor([4]), False)
"""
    output = sanitized_python(tree, "-c", program, succeeds=False)
    assert "heap-buffer-overflow" in output


def test_no_symbol_is_shared_between_instruction_sets(tree):
    """This build inlines less than a release, so it shows what another compiler might emit."""
    objects = list(tree.glob("build/CMakeFiles/*_float.dir/**/*.o"))
    objects += tree.glob("build/CMakeFiles/*_double.dir/**/*.o")
    assert len(objects) >= 2
    for path in objects:
        variant = path.relative_to(tree).parts[2].removesuffix(".dir")
        functions = re.findall(r" [TW] (\S+)", run("nm", "--defined-only", path))
        assert functions
        assert [name for name in functions if variant not in name] == []
