# NOMINSIZE keeps the peer at -O3, like the solvers. LEMON 1.3.1 does not compile as C++20.
nanobind_add_module(maskopt_lemon_peer NB_SUPPRESS_WARNINGS NOMINSIZE lemon_peer.cpp)
set_target_properties(maskopt_lemon_peer PROPERTIES CXX_STANDARD 17)
target_include_directories(maskopt_lemon_peer SYSTEM PRIVATE ${MASKOPT_LEMON_INCLUDE_DIR})
target_compile_definitions(maskopt_lemon_peer PRIVATE LEMON_ONLY_TEMPLATES)
maskopt_warnings(maskopt_lemon_peer)

add_library(maskopt_mkl_any_vendor MODULE mkl_any_vendor.cpp)
set_target_properties(maskopt_mkl_any_vendor PROPERTIES PREFIX "")

install(TARGETS maskopt_lemon_peer maskopt_mkl_any_vendor LIBRARY DESTINATION .
        COMPONENT python EXCLUDE_FROM_ALL OPTIONAL)
