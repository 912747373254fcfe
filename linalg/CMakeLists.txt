find_package(Eigen3 REQUIRED NO_MODULE)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(hwy REQUIRED)

maskopt_library(linalg
  src/jacobi.cpp
  src/product.cpp
  src/product_source.cpp
  src/sample.cpp
  src/scan.cpp
  src/schedule.cpp
  src/schur.cpp
  src/scores.cpp
  src/soft_min.cpp
  src/soft_top.cpp
  src/source.cpp
  src/sum_kernel.cpp
  src/sum_program.cpp
  src/team.cpp)
target_link_libraries(maskopt_linalg PUBLIC maskopt::graph Eigen3::Eigen
                      PRIVATE OpenMP::OpenMP_CXX Threads::Threads hwy::hwy)
