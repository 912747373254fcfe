"""The ways to install, as far as they can be checked without compiling the libraries again."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from program import Program, gaussian, optimum

ROOT = Path(__file__).parents[2]

PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(consumer CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
{find}
add_executable(consumer main.cpp)
target_link_libraries(consumer {libraries})
"""

FETCH = f"""
include(FetchContent)
FetchContent_Declare(maskopt SOURCE_DIR "{ROOT}")
FetchContent_MakeAvailable(maskopt)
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

# The macro gives Eigen the allocator that -march=native does, on any processor.
OTHER_ALIGNMENT = """
#define EIGEN_MAX_ALIGN_BYTES 64
#include <cstdio>
#include <maskopt/maskopt.hpp>

int main() {
  const Eigen::MatrixXd tokens = Eigen::MatrixXd::Identity(8, 8);
  const auto tiles = maskopt::balance(maskopt::Scores::from_factors(tokens, tokens),
                                      {.width = 1, .block = 2});
  std::printf("%d %.3f", tiles.max_load, maskopt::gamma2(tokens).upper);
}
"""

GPU_SOURCE = """
#include <cstdio>
#include <maskopt/gpu/attention.hpp>

int main() {
  try {
    maskopt::gpu::attention_forward({}, {}, nullptr);
  } catch (const std::invalid_argument& refusal) {
    std::puts(refusal.what());
  }
}
"""


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def without(*packages: str) -> list[str]:
    return [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in packages]


def write_consumer(libraries: str, source: str, find: str = "find_package(maskopt REQUIRED)"):
    Path("CMakeLists.txt").write_text(PROJECT.format(find=find, libraries=libraries))
    Path("main.cpp").write_text(source)


def run_consumer(prefix: Path) -> str:
    output("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", "build")
    return output("build/consumer")


def eigen_functions(*files: Path) -> set[str]:
    return set(re.findall(r" W (_ZNK?5Eigen\S+)", output("nm", *files)))


def solves_a_mask(program: Path) -> float:
    np.savez("s.npz", gaussian(6, 4))
    best = optimum(gaussian(6, 4), 2)
    Program(program).solves("--scores s.npz --width 2", best)
    return best


@pytest.fixture
def build(cli: Program) -> Path:
    if not (cli.path.parent / "cmake_install.cmake").exists():
        pytest.skip("the program is not in its build folder")
    return cli.path.parent


@pytest.fixture
def prefix(build: Path) -> Path:
    folder = Path("prefix").resolve()
    for component in ("runtime", "development"):
        output("cmake", "--install", build, "--component", component, "--prefix", folder)
    return folder


def test_a_consumer_links_the_libraries(prefix: Path) -> None:
    best = solves_a_mask(prefix / "bin/maskopt")
    write_consumer("maskopt::io maskopt::solvers", SOURCE)
    assert float(run_consumer(prefix)) == pytest.approx(best)


def test_a_consumer_may_align_eigen_otherwise(prefix: Path) -> None:
    write_consumer("maskopt::solvers", OTHER_ALIGNMENT)
    assert run_consumer(prefix) == "1 1.000"
    # Whether a shared function does harm depends on what the compiler happened to inline.
    own = eigen_functions(Path("build/CMakeFiles/consumer.dir/main.cpp.o"))
    assert own and not own & eigen_functions(*prefix.rglob("libmaskopt_*.a"))


@pytest.mark.parametrize(
    ("shell", "place"),
    [
        ("bash", "bash-completion/completions/maskopt"),
        ("fish", "fish/vendor_completions.d/maskopt.fish"),
        ("zsh", "zsh/site-functions/_maskopt"),
    ],
)
def test_completions_are_installed(prefix: Path, shell: str, place: str) -> None:
    script = (prefix / "share" / place).read_text()
    assert script == output(prefix / "bin/maskopt", "completion", shell)


def test_a_consumer_links_the_gpu_module(prefix: Path) -> None:
    if not (prefix / "include/maskopt/gpu").exists():
        pytest.skip("the GPU module was not built")
    write_consumer("maskopt::gpu", GPU_SOURCE)
    assert "width must be from 1 to 128" in run_consumer(prefix)


@pytest.mark.usefixtures("cli")
def test_a_subproject_leaves_its_parent_alone() -> None:
    write_consumer("maskopt::solvers", "#include <maskopt/maskopt.hpp>\nint main() {}", FETCH)
    unneeded = without("CLI11", "fmt", "nlohmann_json", "PNG", "ZLIB", "PkgConfig", "Python")
    output("cmake", "-G", "Ninja", "-B", "build", *unneeded)
    cache = Path("build/CMakeCache.txt").read_text()
    assert "CMAKE_BUILD_TYPE:STRING=\n" in cache
    assert not re.search(r"^(CMAKE_CUDA|MASKOPT_CUDA|CPACK|CMAKE_INSTALL_LIBDIR)", cache, re.M)
    assert not Path("build/compile_commands.json").exists()
    output("cmake", "--install", "build", "--prefix", "prefix")
    assert not Path("prefix").exists()

    commands = output("ninja", "-C", "build", "-t", "commands").splitlines()
    compiled = [command for command in commands if " -c " in command]
    [own] = [command for command in compiled if "consumer.dir" in command]
    assert not re.search(" -(O|W|DNDEBUG|fopenmp)", own)
    assert all(" -O3 " in command for command in compiled if command != own)
    subprocess.run(own, shell=True, cwd="build", check=True)


@pytest.mark.usefixtures("cli")
def test_all_missing_packages_are_named_at_once() -> None:
    command = ["cmake", "-S", ROOT, "-B", "build", *without("Eigen3", "hwy", "PNG")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "apt-get install libeigen3-dev libhwy-dev libpng-dev\n" in done.stderr


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev")
def test_the_debian_package_holds_and_names_all_it_needs(build: Path) -> None:
    output("cpack", "--config", build / "CPackConfig.cmake", "-D", "CPACK_COMPONENTS_ALL=runtime")
    [package] = Path().glob("maskopt_*.deb")
    needs = output("dpkg-deb", "--field", package, "Depends")
    assert "libhwy" in needs and "libzip" in needs and "-dev" not in needs
    output("dpkg-deb", "--extract", package, "root")
    solves_a_mask(Path("root/usr/bin/maskopt"))
    assert Path("root/usr/share/zsh/vendor-completions/_maskopt").exists()
    notices = Path("root/usr/share/doc/maskopt")
    assert (notices / "copyright").read_text() == (ROOT / "LICENSE").read_text()
    assert (notices / "THIRD_PARTY_NOTICES.md").exists()
    assert "Redistribution" in (notices / "third-party/libcli11-dev").read_text()
