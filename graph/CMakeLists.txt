# Parts of LEMON 1.3.1 do not compile as C++20, so it lives in a C++17 target of its own.
add_library(maskopt_lemon OBJECT lemon/network_simplex.cpp)
set_target_properties(maskopt_lemon PROPERTIES CXX_STANDARD 17)
target_include_directories(maskopt_lemon PRIVATE include)
target_include_directories(maskopt_lemon SYSTEM PRIVATE ${MASKOPT_LEMON_INCLUDE_DIR})
target_compile_definitions(maskopt_lemon PRIVATE LEMON_ONLY_TEMPLATES)
maskopt_warnings(maskopt_lemon)
# LEMON adds a blank node or arc and then fills it, which GCC takes for a read.
target_compile_options(maskopt_lemon PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

maskopt_library(graph $<TARGET_OBJECTS:maskopt_lemon>)

target_include_directories(maskopt_graph SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})
# Boost Graph copies a blank edge iterator, which GCC takes for a read.
set_source_files_properties(src/hall.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
