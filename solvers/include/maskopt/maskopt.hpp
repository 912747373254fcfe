// Every solver, with its options and results.
#pragma once

#include "maskopt/solvers/balance.hpp"
#include "maskopt/solvers/transport.hpp"
