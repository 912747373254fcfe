find_package(Eigen3 REQUIRED NO_MODULE)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(hwy REQUIRED)

maskopt_library(linalg src/product.cpp src/product_source.cpp src/sample.cpp src/scan.cpp src/schur.cpp src/scores.cpp
                src/source.cpp src/team.cpp src/soft_top.cpp)
target_link_libraries(maskopt_linalg PUBLIC maskopt::graph Eigen3::Eigen
                      PRIVATE OpenMP::OpenMP_CXX Threads::Threads hwy::hwy)
target_sources(maskopt_linalg PRIVATE src/soft_min.cpp)
