"""Each way of installing, into a fresh environment that borrows this one's torch.

The three builds are isolated, as pip's are by default, so they need a package index.
"""

import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.csrc.programs import CHECK_AN_OP, copy_sources, run

pytestmark = pytest.mark.slow

PIP = (sys.executable, "-m", "pip")


@pytest.fixture
def sources(tmp_path):
    return copy_sources(tmp_path / "sources")


@pytest.fixture
def python(tmp_path):
    folder = tmp_path / "environment"
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


def install(python, *what):
    command = [python, "-m", "pip", "install", "--no-deps", "--ignore-installed", *what]
    run(*command, cwd=python.parent, PYTHONPATH=None, HYBRIDQA_CUDA_ARCHS="none")


def assert_works(python, home):
    """An op runs, from outside any checkout, on the copy that lives under `home`."""
    program = f"""{CHECK_AN_OP}
import importlib.util
from hybridqa import _engine
print(cpu.library_path(), importlib.util.find_spec("hybridqa_kernels").origin, sep="\\n")
print(_engine.__file__)
"""
    output = run(python, "-c", program, cwd=python.parent, PYTHONPATH=None)
    for line in output.splitlines()[-3:]:
        assert Path(line).resolve().is_relative_to(home.resolve())
    assert "train" in run(python.parent / "hybridqa", "--help", cwd=python.parent, PYTHONPATH=None)


def test_editable(sources, python):
    install(python, "--editable", sources)
    assert_works(python, sources)


def test_from_a_git_url(sources, python):
    run("git", "init", cwd=sources)
    run("git", "add", ".", cwd=sources)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run("git", *identity, "-c", "commit.gpgsign=false", "commit", "-m", "Sources", cwd=sources)
    install(python, f"git+{sources.as_uri()}")
    assert_works(python, python.parents[1])


def test_from_an_sdist_through_a_wheel_despite_a_broken_nvcc(sources, python, tmp_path):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text("#!/bin/sh\nexit 1\n")
    nvcc.chmod(0o755)
    variables = {"CUDACXX": nvcc, "HYBRIDQA_CUDA_ARCHS": None, "PYTHONPATH": None}
    output = run(sys.executable, "-m", "build", cwd=sources, **variables)
    assert "the CUDA build failed" in output

    (wheel,) = sources.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        about = archive.read(next(x for x in names if x.endswith("/METADATA"))).decode()
    data = "py.typed", "_cpu_kernels.pyi", "bundled/config.json", "bundled/model.safetensors"
    assert {f"hybridqa/{name}" for name in data} <= set(names)
    modules = {Path(name).name.split(".")[0] for name in names if name.endswith(".so")}
    assert modules == {"_cpu_kernels", "_engine"}
    tops = {name.split("/")[0] for name in names if ".dist-info" not in name}
    (triton,) = [x for x in about.splitlines() if x.startswith("Requires-Dist: triton")]
    assert 'extra == "triton"' in triton
    assert tops == {"hybridqa", "hybridqa_kernels"}
    install(python, wheel)
    assert_works(python, python.parents[1])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PATH": Path(sys.executable).parent, "CXX": None}, "needs a C++17 compiler"),
        ({"CXX": "no-such-compiler"}, "CXX is no-such-compiler, which is not a program"),
        ({"HYBRIDQA_CUDA_ARCHS": "hopper"}, 'HYBRIDQA_CUDA_ARCHS must be "none" or'),
    ],
    ids=["no-compiler", "wrong-compiler", "wrong-architecture"],
)
def test_a_build_that_cannot_start_says_why(sources, variables, message):
    command = [*PIP, "wheel", "--no-deps", "--no-build-isolation", "."]
    output = run(*command, cwd=sources, succeeds=False, **variables)
    assert message in output
    assert "Traceback" not in output


def test_windows_is_sent_to_wsl(sources):
    program = "import pybind11, setuptools.command.build_ext, runpy, sys; sys.platform = 'win32'; "
    program += "runpy.run_path('setup.py')"
    assert "Use WSL" in run(sys.executable, "-c", program, cwd=sources, succeeds=False)
