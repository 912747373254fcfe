maskopt_library(solvers
  src/monitor.cpp
  src/outcome.cpp
  src/balance/batch.cpp
  src/balance/blocked.cpp
  src/balance/candidates.cpp
  src/balance/certificate.cpp
  src/balance/core.cpp
  src/balance/estimate.cpp
  src/balance/newton.cpp
  src/balance/problem.cpp
  src/balance/smoothed_dual.cpp
  src/balance/solve.cpp
  src/balance/start.cpp
  src/balance/sweep.cpp)
target_link_libraries(maskopt_solvers PUBLIC maskopt::linalg)
