#include "maskopt/solvers/transport.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>
#include <utility>

#include "arrays.hpp"
#include "bindings.hpp"
#include "outcome.hpp"
#include "score_batch.hpp"

namespace maskopt::python {
namespace {

using namespace nb::literals;

/// With a metric, the batch's queries and keys are points.
std::vector<Costs> to_costs(const ScoreBatch& batch, std::optional<int> metric) {
  if (!metric) return {batch.items.begin(), batch.items.end()};
  std::vector<Costs> costs;
  for (const Scores& item : batch.items) {
    const auto& [sources, targets] = std::get<Scores::Factors>(item.storage());
    costs.emplace_back(Points{sources, targets, static_cast<Metric>(*metric), item.allowed()});
  }
  return costs;
}

/// Returns the fields of maskopt.TransportResult by name, with every array flat.
nb::dict transport_batch(const ScoreBatch& batch, std::optional<int> metric,
                         const List<double>& source, const List<double>& target, bool narrow_masses,
                         bool normalize, double entropy, double quadratic, double density,
                         double tolerance, int hierarchy, const List<std::int64_t>& source_groups,
                         const List<std::int64_t>& target_groups, bool lift, int preconditioner,
                         const List<double>& warm_start, const Limits& limits) {
  TransportOptions options{.source = to_span(source),
                           .target = to_span(target),
                           .normalize = normalize,
                           .entropy = entropy,
                           .quadratic = quadratic,
                           .density = density,
                           .tolerance = tolerance,
                           .hierarchy = static_cast<Hierarchy>(hierarchy),
                           .source_groups = to_span(source_groups),
                           .target_groups = to_span(target_groups),
                           .lift = lift,
                           .preconditioner = static_cast<Preconditioner>(preconditioner),
                           .warm_start = to_span(warm_start)};
  if (narrow_masses) options.mass_rounding = kFloat32MassRounding;
  TransportResult result = solve_within(limits, options, [&](const auto& within) {
    return transport(to_costs(batch, metric), within);
  });
  if (auto& proof = result.infeasibility) {
    raise_infeasible(to_string(*proof), proof->item, "rows", proof->sources, proof->targets,
                     proof->need, proof->room);
  }

  const nb::dict fields = outcome_fields(result);
  fields["objective"] = result.objective;
  fields["transport_cost"] = result.transport_cost;
  fields["bound"] = result.bound;
  fields["marginal_residual"] = result.marginal_residual;
  fields["omitted_mass"] = result.omitted_mass;
  fields["edges"] = result.plan.edges();
  fields["iterations"] = result.iterations;
  fields["_row_start"] = to_numpy(std::move(result.plan.row_start));
  fields["_columns"] = to_numpy(std::move(result.plan.columns));
  fields["_mass"] = to_numpy(std::move(result.mass));
  fields["_f"] = to_numpy(std::move(result.f));
  fields["_g"] = to_numpy(std::move(result.g));
  fields["_objectives"] = to_numpy(std::move(result.objectives));
  fields["_trace"] = std::move(result.trace);
  return fields;
}

nb::tuple differentiate(Index items, Index cols, const List<Offset>& row_start,
                        const List<Index>& columns, const List<double>& mass,
                        const List<double>& upstream, double entropy, double quadratic,
                        int threads) {
  const PatternView plan{static_cast<Index>(row_start.size()) - 1, cols, to_span(row_start),
                         to_span(columns)};
  TransportGradient gradient = [&] {
    const nb::gil_scoped_release released;
    return transport_gradient(plan, to_span(mass), items, to_span(upstream),
                              {.entropy = entropy, .quadratic = quadratic, .threads = threads});
  }();
  return nb::make_tuple(to_numpy(std::move(gradient.cost)), to_numpy(std::move(gradient.source)),
                        to_numpy(std::move(gradient.target)));
}

}  // namespace

void bind_transport(nb::module_& module) {
  module.def("transport", transport_batch, "batch"_a, "metric"_a.none(), "source"_a, "target"_a,
             "narrow_masses"_a, "normalize"_a, "entropy"_a, "quadratic"_a, "density"_a,
             "tolerance"_a, "hierarchy"_a, "source_groups"_a, "target_groups"_a, "lift"_a,
             "preconditioner"_a, "warm_start"_a, "limits"_a);
  module.def("transport_gradient", differentiate);
  module.def("grid_cells",
             [](Index height, Index width) { return to_numpy(grid_cells(height, width)); });
}

}  // namespace maskopt::python
