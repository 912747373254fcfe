find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

# The demo's attention head becomes a string literal, so that the program needs no data folder.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS demo/head.npy)
file(READ demo/head.npy head HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" head "${head}")
file(GENERATE OUTPUT demo_head.inc CONTENT "\"${head}\"\n")

add_executable(maskopt_cli
  src/balance_command.cpp
  src/balance_plot.cpp
  src/balance_problem.cpp
  src/block_commands.cpp
  src/block_plot.cpp
  src/candidates.cpp
  src/certificate.cpp
  src/demo_command.cpp
  src/flags.cpp
  src/interrupt.cpp
  src/main.cpp
  src/outputs.cpp
  src/panels.cpp
  src/progress_bar.cpp
  src/score_batch.cpp
  src/verify_blocks.cpp
  src/verify_command.cpp)
target_sources(maskopt_cli PRIVATE src/plan_certificate.cpp src/transport_command.cpp
               src/transport_plot.cpp src/transport_problem.cpp src/verify_plan_command.cpp)
set_target_properties(maskopt_cli PROPERTIES
  OUTPUT_NAME maskopt RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(maskopt_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(src/main.cpp PROPERTIES
  COMPILE_DEFINITIONS MASKOPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(maskopt_cli PRIVATE
  maskopt::io maskopt::solvers
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX Threads::Threads)
maskopt_warnings(maskopt_cli)
install(TARGETS maskopt_cli COMPONENT runtime)
