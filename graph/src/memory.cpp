#include "maskopt/graph/memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iomanip>
#include <limits>
#include <sstream>
#include <string_view>

namespace maskopt {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
// Asking the kernel takes about 0.1 ms, and filling this many bytes a hundred times as long.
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

// Where each version of control groups keeps a group's limit, and its use apart from cached files.
struct GroupFiles {
  std::string_view controller;
  const char* root;
  const char* limit;
  const char* use;
};
constexpr std::array<GroupFiles, 2> kGroupFiles{
    {{":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "total_rss"},
     {"::", "/sys/fs/cgroup", "/memory.max", "anon"}}};

double room_in_control_groups() {
  double room = kUnlimited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const auto& [controller, root, limit, use] : kGroupFiles) {
      const std::size_t at = line.find(controller);
      if (at == std::string::npos || line[at + controller.size()] != '/') continue;
      // The limit of any group above the process's own binds it too.
      for (std::string path = line.substr(at + controller.size()) + '/'; !path.empty();) {
        path.resize(path.rfind('/'));
        room = std::min(
            room, number_in(root + path + limit) - number_in(root + path + "/memory.stat", use, 0));
      }
    }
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
      std::min({room_in_machine(), room_in_control_groups(), room_in_address_space()});
  if (bytes <= room) return;
  constexpr double kGigabyte = 1e9;
  std::ostringstream message;
  message << std::fixed << std::setprecision(2) << what << " needs " << bytes / kGigabyte
          << " GB of memory, but only " << std::max(room, 0.0) / kGigabyte << " GB are free";
  throw NotEnoughMemory(message.str());
}

}  // namespace maskopt
