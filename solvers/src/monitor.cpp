#include "monitor.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

namespace maskopt {
namespace {

constexpr double kSecondsBetweenReports = 0.05;
// Less work than this is done before a second thread would wake.
constexpr std::int64_t kLeastSharedWork = 1 << 15;

}  // namespace

Monitor::Monitor(int threads, double time_limit, std::stop_token stop,
                 const ProgressCallback& progress, std::size_t items)
    : time_limit_(time_limit),
      stop_(std::move(stop)),
      progress_(progress),
      items_(static_cast<Index>(items)),
      threads_(threads) {
  if (threads < 0) {
    throw std::invalid_argument("threads is " + std::to_string(threads) +
                                ", but must be at least 0");
  }
  if (!(time_limit >= 0)) throw std::invalid_argument("time_limit must be at least 0 seconds");
}

void Monitor::for_each_item(std::int64_t work,
                            const std::function<void(Index, const linalg::Team&)>& solve) {
  const linalg::Team alone([this] { poll(); });
  poll();
  const bool shared = items_ > 3 || work >= kLeastSharedWork;
  linalg::Team::assemble(shared ? threads_ : 1, alone.poller(), [&](const linalg::Team& team) {
    // Threads take whole items when that keeps them all busy; otherwise they share each item.
    const bool whole = items_ >= 2 * team.threads() || items_ % team.threads() == 0;
    (whole ? team : alone).run(items_, [&](Index item) { solve(item, whole ? alone : team); });
  });
}

double Monitor::seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

void Monitor::advance(const char* stage, double gain) {
  stage_ = stage;
  done_ += gain;
}

void Monitor::poll() {
  const double now = seconds();
  if (progress_ && std::this_thread::get_id() == caller_ && now >= next_report_) {
    next_report_ = now + kSecondsBetweenReports;
    progress_({stage_.load(), std::min(1.0, done_ / items_), now});
  }
  if (stop_.stop_requested()) throw Interrupted{Status::cancelled};
  if (now >= time_limit_) throw Interrupted{Status::time_limit};
}

void Log::record(const char* stage, double fraction, std::vector<double> values) {
  rows_.push_back({item_, stage, monitor_.seconds(), std::move(values)});
  const double gain = std::max(0.0, fraction - fraction_);
  fraction_ += gain;
  monitor_.advance(stage, gain);
}

}  // namespace maskopt
