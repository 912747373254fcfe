// What the checks of `verify` share.
#pragma once

#include <functional>
#include <string>

#include "commands.hpp"

namespace maskopt::cli {

/// The report on a result that breaks a constraint.
Report invalid(const std::string& reason);

/// Times `judge` and prints its report. A "reason" in that rejects the result.
Exit announce_verdict(const std::string& result, const CommonFlags& common,
                      const std::function<Report()>& judge);

/// Rows cut into runs that depend on nothing else, so that sums have the same bits at any thread
/// count. Each run starts on a block of CandidateReader.
class RowParts {
 public:
  explicit RowParts(Index rows);
  [[nodiscard]] int count() const { return count_; }

  /// Calls check(part, begin, end) in parallel. Of several complaints, the first row's is thrown.
  void run(int threads, const std::function<void(int, Index, Index)>& check) const;

 private:
  [[nodiscard]] Index begin(int part) const;

  Index rows_;
  Offset blocks_;
  int count_;
};

}  // namespace maskopt::cli
