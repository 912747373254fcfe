#include "bindings.hpp"
#include "maskopt/graph/memory.hpp"

NB_MODULE(_core, module) {
  // torch.compile holds on to plans past the interpreter's end, which is no leak of ours.
  nanobind::set_leak_warnings(false);
  module.attr("version") = MASKOPT_VERSION;
  module.def("require_memory", maskopt::require_memory);
  maskopt::python::bind_outcome(module);
  maskopt::python::bind_score_batch(module);
  maskopt::python::bind_balance(module);
  maskopt::python::bind_transport(module);
  maskopt::python::bind_blocks(module);
  maskopt::python::bind_gamma2(module);
  maskopt::python::bind_masks(module);
  maskopt::python::bind_edge_products(module);
}
