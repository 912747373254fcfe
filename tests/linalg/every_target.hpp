#pragma once

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <limits>
#include <string>

namespace maskopt::linalg {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Runs `check` once for each instruction set that this processor has.
template <class Check>
void on_every_target(Check check) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    INFO("target ", std::string(hwy::TargetName(target)));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace maskopt::linalg
