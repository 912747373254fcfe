# The fuzzers, as a project of their own. README.md has the commands.
cmake_minimum_required(VERSION 4.4)
project(maskopt_fuzz LANGUAGES C CXX)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "libFuzzer needs Clang: pass -DCMAKE_CXX_COMPILER=clang++-22")
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_compile_options(-O1 -gline-tables-only -ffunction-sections -D_GLIBCXX_ASSERTIONS
                    -fsanitize=fuzzer-no-link ${sanitizers})
# The writers and solvers that share files with the readers are never called, so they are not built.
add_link_options(-no-pie -Wl,--unresolved-symbols=ignore-all -fsanitize=fuzzer ${sanitizers})

file(GLOB readers ${root}/apps/io/src/*.cpp ${root}/graph/src/pattern.cpp
     ${root}/linalg/src/schedule.cpp ${root}/solvers/src/blocky/*.cpp)
list(FILTER readers EXCLUDE REGEX "/(mapping|picture|stream|aggregate|decompose|greedy|residual)\\.cpp$")
add_library(readers STATIC ${readers} mapping.cpp)
target_include_directories(readers PUBLIC
  ${root}/apps/io/include ${root}/graph/include ${root}/linalg/include ${root}/solvers/include
  PRIVATE ${root}/solvers/src)
target_link_libraries(readers PUBLIC Eigen3::Eigen fmt::fmt hwy::hwy PkgConfig::libzip ZLIB::ZLIB)

foreach(name table matrix_market npz)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE readers)
endforeach()
