maskopt_library(linalg)
target_link_libraries(maskopt_linalg PUBLIC maskopt::graph Eigen3::Eigen
                      PRIVATE OpenMP::OpenMP_CXX Threads::Threads hwy::hwy)
# Highway's emulated vectors take the maximum of -inf to be the lowest finite number. With this its
# scalar code serves instead, on processors that have no vectors that it knows.
target_compile_definitions(maskopt_linalg PRIVATE HWY_BROKEN_EMU128=1)
