#include "maskopt/graph/memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <limits>
#include <sstream>

namespace maskopt {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
// Asking the kernel takes some tens of microseconds, and filling this many bytes milliseconds.
constexpr double kWorthAsking = 32 << 20;

// The first number in a file, or the first after `label`.
double number_in(const std::string& path, const std::string& label = "",
                 double otherwise = kUnlimited) {
  std::ifstream file(path);
  for (std::string word; word != label && file >> word;) {
  }
  double number = 0;
  return file >> number ? number : otherwise;
}

double room_in_machine() {
  constexpr double kKibibyte = 1024;
  return kKibibyte *
         (number_in("/proc/meminfo", "MemAvailable:") + number_in("/proc/meminfo", "SwapFree:", 0));
}

// The limit of any group above the process's own binds it too. Cached files do not count as use.
double room_in_control_group() {
  std::ifstream groups("/proc/self/cgroup");
  std::string line;
  while (std::getline(groups, line) && !line.starts_with("0::")) {
  }
  double room = kUnlimited;
  for (std::size_t end = line.size(); line.starts_with("0::") && end != std::string::npos;
       end = line.rfind('/', end - 1)) {
    const std::string folder = "/sys/fs/cgroup" + line.substr(3, end - 3);
    room = std::min(
        room, number_in(folder + "/memory.max") - number_in(folder + "/memory.stat", "anon", 0));
  }
  return room;
}

double room_in_address_space() {
  rlimit cap{};
  if (getrlimit(RLIMIT_AS, &cap) != 0 || cap.rlim_cur == RLIM_INFINITY) return kUnlimited;
  const auto page = static_cast<double>(sysconf(_SC_PAGESIZE));
  return static_cast<double>(cap.rlim_cur) - page * number_in("/proc/self/statm", "", 0);
}

}  // namespace

void require_memory(double bytes, const char* what) {
  if (bytes < kWorthAsking) return;
  const double room =
      std::min({room_in_machine(), room_in_control_group(), room_in_address_space()});
  if (bytes <= room) return;
  constexpr double kGigabyte = 1e9;
  std::ostringstream message;
  message << std::fixed << std::setprecision(2) << what << " needs " << bytes / kGigabyte
          << " GB of memory, but only " << std::max(room, 0.0) / kGigabyte << " GB are free";
  throw NotEnoughMemory(message.str());
}

}  // namespace maskopt
