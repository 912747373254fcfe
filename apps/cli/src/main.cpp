#include <cstdio>
#include <new>
#include <stdexcept>

#include "grammar.hpp"
#include "interrupt.hpp"

namespace maskopt::cli {
namespace {

Exit complain(Exit status, const char* message) {
  print_complaint(message);
  return status;
}

Exit run_program(int count, const char* const* arguments) {
  try {
    const Exit status = Grammar(MASKOPT_VERSION).execute(count, arguments, watch_for_interrupt());
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      return complain(Exit::failed, "cannot write to standard output");
    }
    return status;
  } catch (const io::Cancelled& error) {
    return complain(Exit::interrupted, error.what());
  } catch (const std::invalid_argument& error) {
    return complain(Exit::bad_input, error.what());
  } catch (const std::bad_alloc& error) {
    return complain(Exit::failed, io::explain(error));
  } catch (const std::exception& error) {
    return complain(Exit::failed, error.what());
  }
}

}  // namespace
}  // namespace maskopt::cli

int main(int argc, char** argv) { return static_cast<int>(maskopt::cli::run_program(argc, argv)); }
