"""The installed CMake package is enough to build a program that reads a file and solves it."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from program import Program, gaussian, optimum

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)
find_package(maskopt REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer maskopt::io maskopt::solvers)
"""

SOURCE = """
#include <cstdio>
#include <maskopt/io/read.hpp>
#include <maskopt/maskopt.hpp>

int main() {
  const auto array = maskopt::io::read_array("s.npz");
  const auto values = maskopt::io::as_doubles(array.elements);
  const maskopt::MatrixView view{values.data(), array.shape[0], array.shape[1], array.shape[1]};
  std::printf("%.17g", maskopt::balance(maskopt::Scores(view), {.width = 2}).objective);
}
"""


def test_a_consumer_links_the_libraries(cli: Program) -> None:
    if not (cli.path.parent / "cmake_install.cmake").exists():
        pytest.skip("the program is not in its build folder")
    Path("CMakeLists.txt").write_text(PROJECT)
    Path("main.cpp").write_text(SOURCE)
    np.savez("s.npz", gaussian(6, 4))
    prefix = Path("prefix").resolve()
    for component in ("runtime", "development"):
        install = ["--install", str(cli.path.parent), "--component", component]
        subprocess.run(["cmake", *install, "--prefix", prefix], check=True)
    subprocess.run(["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)
    best = optimum(gaussian(6, 4), 2)
    assert float(subprocess.check_output(["build/consumer"])) == pytest.approx(best)
    Program(prefix / "bin" / "maskopt").solves("--scores s.npz --width 2", best)
