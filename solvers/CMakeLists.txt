maskopt_library(solvers
  src/monitor.cpp
  src/outcome.cpp
  src/balance/batch.cpp
  src/balance/blocked.cpp
  src/balance/candidates.cpp
  src/balance/certificate.cpp
  src/balance/core.cpp
  src/balance/core_network.cpp
  src/balance/estimate.cpp
  src/balance/first_list.cpp
  src/balance/newton.cpp
  src/balance/path.cpp
  src/balance/problem.cpp
  src/balance/rounding.cpp
  src/balance/samples.cpp
  src/balance/shortlist.cpp
  src/balance/smoothed_dual.cpp
  src/balance/solve.cpp
  src/balance/start.cpp
  src/balance/sweep.cpp)
target_link_libraries(maskopt_solvers PUBLIC maskopt::linalg)

foreach(part IN ITEMS batch density edges estimate exact feasibility gradient interior lift path
                      point_tree problem regularised row_costs semi_dual vertex write_plan)
  target_sources(maskopt_solvers PRIVATE src/transport/${part}.cpp)
endforeach()
