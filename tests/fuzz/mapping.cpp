// Stands in for the machine: the file is on the heap, where the sanitizer sees a read past its end,
// memory is small, and there is one thread.
#include "../../apps/io/src/bytes.hpp"
#include "harness.hpp"
#include "maskopt/graph/memory.hpp"
#include "maskopt/linalg/schedule.hpp"
#include "maskopt/linalg/team.hpp"

namespace maskopt {
namespace {

constexpr double kMemory = 4 << 20;

io::Shared<char> file;

}  // namespace

void fuzz::set_file(std::string_view bytes) {
  file = io::Shared<char>(std::vector<char>(bytes.begin(), bytes.end()));
}

io::Shared<char> io::map_file(const std::string& /*path*/) {
  if (file.empty()) throw std::invalid_argument("is empty");
  return file;
}

void require_memory(double bytes, const char* what) {
  if (bytes > kMemory) throw NotEnoughMemory(what);
}

// A plan holds its products, which reading never compiles.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
linalg::SumProgram::SumProgram(Schedule /*schedule*/, const Team& /*team*/) {}

void linalg::Team::assemble(int /*threads*/, const Poll& poll,
                            const std::function<void(const Team&)>& body) {
  body(Team(poll));
}

void linalg::Team::run(int count, const std::function<void(int)>& task) const {
  for (int at = 0; at < count; ++at) task(at);
}

}  // namespace maskopt
