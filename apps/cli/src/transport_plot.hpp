#pragma once

#include <string>

#include "maskopt/io/picture.hpp"
#include "maskopt/solvers/transport.hpp"

namespace maskopt::cli {

/// The plan of the first item, which has `rows` rows, beside its residual and gap step by step.
io::Picture plot_transport(const TransportResult& result, Index rows, const std::string& title);

}  // namespace maskopt::cli
