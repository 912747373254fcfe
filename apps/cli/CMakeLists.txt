# The demo's attention head becomes a string literal, so that the program needs no data folder.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS demo/head.npy)
file(READ demo/head.npy head HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" head "${head}")
file(GENERATE OUTPUT demo_head.inc CONTENT "\"${head}\"\n")

maskopt_sources(sources)
add_executable(maskopt_cli ${sources})
set_target_properties(maskopt_cli PROPERTIES
  OUTPUT_NAME maskopt RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(maskopt_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(src/main.cpp PROPERTIES
  COMPILE_DEFINITIONS MASKOPT_VERSION="${PROJECT_VERSION}")
# Clang warns of a loop that it was asked to vectorise and could not, as under the sanitizers.
set_source_files_properties(src/candidates.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
target_link_libraries(maskopt_cli PRIVATE
  maskopt::io maskopt::solvers
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX Threads::Threads)
maskopt_warnings(maskopt_cli)
maskopt_carry_runtime(maskopt_cli)

if(MASKOPT_INSTALL)
  install(TARGETS maskopt_cli COMPONENT runtime)
  if(NOT CMAKE_CROSSCOMPILING)
    include(completions.cmake)
  endif()
endif()
