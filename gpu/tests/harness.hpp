// Just enough of a test framework, as the module builds with nothing but the CUDA toolkit.
#pragma once

#include <functional>
#include <source_location>
#include <string>
#include <vector>

namespace maskopt::gpu::test {

using Site = std::source_location;

/// Registers a test when the program starts.
struct Test {
  Test(const char* name, void (*body)());
};

/// Throws std::runtime_error, which names the caller's line.
void expect(bool holds, const std::string& what, Site site = Site::current());

/// Expects std::invalid_argument with `words` in its message.
void expect_refusal(const std::string& words, const std::function<void()>& call,
                    Site site = Site::current());

/// Runs the tests whose names begin with one of the prefixes, or all if there are none. Returns
/// the program's exit status.
int run_tests(const std::vector<std::string>& prefixes);

}  // namespace maskopt::gpu::test
