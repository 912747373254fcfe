#include "harness.hpp"

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <vector>

namespace maskopt::gpu::test {
namespace {

auto& tests() {
  static std::vector<std::pair<std::string, void (*)()>> all;
  return all;
}

}  // namespace

Test::Test(const char* name, void (*body)()) { tests().emplace_back(name, body); }

void expect(bool holds, const std::string& what, Site site) {
  if (holds) return;
  throw std::runtime_error(site.file_name() + (":" + std::to_string(site.line())) + ": " + what);
}

void expect_refusal(const std::string& words, const std::function<void()>& call, Site site) {
  std::string message = "no refusal";
  try {
    call();
  } catch (const std::invalid_argument& refusal) {
    message = refusal.what();
  }
  expect(message.find(words) != std::string::npos, "wanted \"" + words + "\", got " + message,
         site);
}

int run_tests(const std::vector<std::string>& prefixes) {
  int passed = 0;
  int failed = 0;
  for (const auto& [name, body] : tests()) {
    const auto picks = [&name = name](const std::string& prefix) {
      return name.starts_with(prefix);
    };
    if (!prefixes.empty() && std::ranges::none_of(prefixes, picks)) continue;
    try {
      body();
      ++passed;
    } catch (const std::exception& fault) {
      std::printf("FAILED %s\n  %s\n", name.c_str(), fault.what());
      std::fflush(stdout);
      ++failed;
    }
  }
  std::printf("%d tests passed and %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace maskopt::gpu::test
