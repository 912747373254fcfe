# What the whole project shares with the GPU module, when that is built alone.
option(MASKOPT_TESTS "Build the C++ tests" OFF)
option(MASKOPT_WERROR "Treat warnings as errors" OFF)
option(MASKOPT_INSTALL "Add the rules of cmake --install and CPack" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
else()
  # A parent that chose no build type keeps its own flags, and still gets fast solvers.
  add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(MASKOPT_INSTALL)
  include(GNUInstallDirs)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
