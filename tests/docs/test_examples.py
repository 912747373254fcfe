"""Runs every example of the manual, each page in a folder of its own."""

import doctest
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from example_inputs import python_names, write_files
from examples import EXAMPLES, PROGRAM, ROOT, written_in

SCRIPTS = written_in("python", "sh")
PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(examples CXX)
find_package(maskopt REQUIRED)
add_executable(examples main.cpp)
target_link_libraries(examples maskopt::io maskopt::solvers)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_files(folder)
    (folder / "bin").mkdir()
    (folder / "bin" / "maskopt").symlink_to(PROGRAM)
    (folder / "build").symlink_to("bin")
    return folder


@pytest.fixture(scope="module")
def names():
    return python_names()


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_every_block_is_run_or_falls_under_a_rule():
    known = written_in("python", "cpp", "cmake")
    known += [each for each in written_in("sh") if re.search(r"\bmaskopt ", each.text)]
    assert [str(each) for each in EXAMPLES if each not in known] == []
    assert {each.language for each in known} == {"python", "cpp", "cmake", "sh"}


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize("page", sorted({each.page for each in SCRIPTS}))
def test_python_and_shell(page, folder, names):
    """A page's `>>>` blocks make one session, and its plain Python blocks another."""
    session, plain = {}, dict(names)
    for example in (each for each in SCRIPTS if each.page == page):
        if example.language == "sh":
            paths = {"HOME": str(folder), "PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
            shell = ["bash", "-e", "-o", "pipefail", "-c", example.text]
            subprocess.run(shell, env=os.environ | paths, check=True)
        elif example.text.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(
                example.text, session, page, page, example.line - 1
            )
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
            session = test.globs
        else:
            exec(compile("\n" * (example.line - 1) + example.text, ROOT / page, "exec"), plain)


def one_program(examples):
    """Each example is the body of a method of `Inputs`, and is reported under its page and line."""
    include = re.compile(r"^#include.*$", re.MULTILINE)
    heads, methods, calls = ['#include "example_inputs.hpp"'], [], []
    for number, example in enumerate(examples):
        heads += include.findall(example.text)
        body = include.sub("", example.text).replace("int main()", "")
        place = f'#line {example.line} "{example.page}"'
        methods.append(f"int run{number}() {{\n{place}\n{body}return 0;\n}}")
        calls.append(f'std::cerr << "{example}\\n"; if (Examples().run{number}() != 0) return 1;')
    parts = (heads, ["struct Examples : Inputs {"], methods, ["};", "int main() {"], calls, ["}"])
    return "".join(f"{line}\n" for part in parts for line in part)


def write_project(folder):
    """One program of all C++ examples, and beside it an empty one for each CMake example."""
    shutil.copy(Path(__file__).with_name("example_inputs.hpp"), folder)
    (folder / "main.cpp").write_text(one_program(written_in("cpp")))
    project = PROJECT
    for number, example in enumerate(written_in("cmake")):
        own = folder / f"example{number}"
        own.mkdir()
        declared = "" if "add_executable" in example.text else "add_executable(my_program main.cpp)"
        (own / "CMakeLists.txt").write_text(f"{declared}\n{example.text}")
        (own / "main.cpp").write_text("#include <maskopt/graph/pattern.hpp>\nint main() {}\n")
        project = project.replace("find_package", f"add_subdirectory({own.name})\nfind_package")
    (folder / "CMakeLists.txt").write_text(project)


def test_cpp_and_cmake(folder):
    """They are built against an install of the build that made the program."""
    cache = PROGRAM.parent / "CMakeCache.txt"
    if not cache.exists():
        pytest.skip("the program is not in its build folder")
    write_project(folder)
    for component in ("runtime", "development"):
        install = ["--install", PROGRAM.parent, "--component", component]
        subprocess.run(["cmake", *install, "--prefix", folder / "prefix"], check=True)
    # The libraries may have been built with a sanitizer.
    same = re.findall(r"^CMAKE_CXX_(?:COMPILER|FLAGS):.*", cache.read_text(), re.MULTILINE)
    options = [f"-D{each}" for each in (*same, f"CMAKE_PREFIX_PATH={folder / 'prefix'}")]
    for command in (
        ["cmake", "-B", "out", *options],
        ["cmake", "--build", "out"],
        "out/examples",
    ):
        subprocess.run(command, check=True)
