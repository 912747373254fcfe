#include "maskopt/linalg/schedule.hpp"

#include <limits>
#include <stdexcept>
#include <string>

namespace maskopt::linalg {

void check_schedule(const Schedule& schedule) {
  if (std::ssize(schedule.targets) > std::numeric_limits<Index>::max() - schedule.cols) {
    throw std::invalid_argument("the schedule has too many steps");
  }
  check_pattern(schedule.view(), "the schedule");
  std::vector<bool> written(schedule.rows);
  for (Index s = 0; s < schedule.steps(); ++s) {
    const auto refuse = [&](const char* fault) {
      throw std::invalid_argument("step " + std::to_string(s) + " of the schedule " + fault);
    };
    for (const Index input : schedule.step(s)) {
      if (input >= schedule.cols + s) refuse("reads a sum that is not yet computed");
    }
    const Index row = schedule.targets[s];
    if (row == Schedule::kNoRow) continue;
    if (row < 0 || row >= schedule.rows) refuse("writes a row that is out of range");
    if (written[row]) refuse("writes a row for the second time");
    written[row] = true;
  }
}

}  // namespace maskopt::linalg
