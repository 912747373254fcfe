# Finds what the chosen parts need, and names all that is missing in one message.

set(missing "")
macro(maskopt_need found package)
  if(NOT ${found})
    list(APPEND missing ${package})
  endif()
endmacro()

macro(maskopt_need_package name package)
  find_package(${name} QUIET ${ARGN})
  maskopt_need(${name}_FOUND ${package})
endmacro()

macro(maskopt_need_header name header package)
  find_path(MASKOPT_${name}_INCLUDE_DIR ${header} ${ARGN})
  maskopt_need(MASKOPT_${name}_INCLUDE_DIR ${package})
endmacro()

# Enabling a language with no compiler would end the run before the libraries are named.
separate_arguments(compiler_command UNIX_COMMAND "$ENV{CXX}")
find_program(compiler NAMES ${CMAKE_CXX_COMPILER} ${compiler_command} c++ g++ clang++ NO_CACHE)
maskopt_need(compiler g++)
if(compiler)
  enable_language(CXX)
  set(oldest_GNU 16)
  set(oldest_Clang 22)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
    message(FATAL_ERROR "maskopt needs GCC 16 or Clang 22, but ${CMAKE_CXX_COMPILER} is version "
                        "${CMAKE_CXX_COMPILER_VERSION}. Name a newer one in CXX, in a new build folder.")
  endif()
  find_package(Threads REQUIRED)
  # GCC brings its own.
  maskopt_need_package(OpenMP libomp-22-dev COMPONENTS CXX)
endif()

maskopt_need_package(Boost libboost-dev CONFIG)
maskopt_need_package(Eigen3 libeigen3-dev NO_MODULE)
maskopt_need_package(hwy libhwy-dev CONFIG)
maskopt_need_header(LEMON lemon/network_simplex.h liblemon-dev)

if(MASKOPT_APPS)
  maskopt_need_package(CLI11 libcli11-dev CONFIG)
  maskopt_need_package(fmt libfmt-dev CONFIG)
  maskopt_need_package(nlohmann_json nlohmann-json3-dev CONFIG)
  maskopt_need_package(PNG libpng-dev)
  maskopt_need_package(ZLIB zlib1g-dev)
  maskopt_need_header(FAST_FLOAT fast_float/fast_float.h libfast-float-dev)
  maskopt_need_header(STB stb_easy_font.h libstb-dev PATH_SUFFIXES stb)
  # Debian's CMake package for libzip fails unless its command-line tools are installed too.
  maskopt_need_package(PkgConfig pkg-config)
  if(PkgConfig_FOUND)
    pkg_check_modules(maskopt_libzip QUIET IMPORTED_TARGET GLOBAL libzip)
  endif()
  maskopt_need(maskopt_libzip_FOUND libzip-dev)
endif()

if(MASKOPT_PYTHON OR MASKOPT_BENCH)
  maskopt_need_package(Python python3-dev 3.10 COMPONENTS Interpreter Development.Module)
endif()
if(MASKOPT_TESTS)
  maskopt_need_package(doctest doctest-dev CONFIG)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "maskopt needs system packages that are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing}\n")
endif()

if(MASKOPT_PYTHON OR MASKOPT_BENCH)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
endif()
