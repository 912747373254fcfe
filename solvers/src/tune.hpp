#pragma once
#include <cstdlib>
#define TUNE(name, value) \
  static const double name = std::getenv(#name) ? std::atof(std::getenv(#name)) : (value)
