# Parsing Eigen and the standard library takes a third of the build, and this does it once a target.
# It is an option because clang-tidy cannot read GCC's precompiled headers.
set(common <algorithm> <chrono> <functional> <memory> <numeric> <optional> <span> <stop_token>
           <string> <variant> <vector> <Eigen/Core>)
set(with_scores ${common} <Eigen/SparseCore>)
set(with_files ${with_scores} <filesystem> <fmt/format.h>)

function(maskopt_precompile target)
  if(TARGET ${target})
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

maskopt_precompile(maskopt_linalg ${common})
maskopt_precompile(maskopt_solvers ${with_scores})
maskopt_precompile(maskopt_io ${with_files})
maskopt_precompile(maskopt_cli ${with_files} <nlohmann/json.hpp>)
maskopt_precompile(linalg_test ${with_scores} <doctest/doctest.h>)
maskopt_precompile(solvers_test ${with_scores} <doctest/doctest.h>)
