maskopt_library(io)
target_include_directories(maskopt_io SYSTEM
  PRIVATE ${MASKOPT_FAST_FLOAT_INCLUDE_DIR} ${MASKOPT_STB_INCLUDE_DIR})
target_link_libraries(maskopt_io
  PUBLIC maskopt::solvers
  PRIVATE fmt::fmt PkgConfig::maskopt_libzip PNG::PNG ZLIB::ZLIB)
