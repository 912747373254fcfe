#include "balance/classes.hpp"

#include <algorithm>

#include "maskopt/linalg/top.hpp"

namespace maskopt::balancing {
namespace {

std::vector<double> mean_top_scores(const linalg::Source& source, const Request& request,
                                    const linalg::Team& team) {
  const auto blocks = linalg::Blocks::split(source.rows(), source.pairs(), 0);
  const std::vector<Index> widths(request.width.begin(), request.width.end());
  std::vector<double> means(source.rows());
  visit_tops(source, blocks, widths, false, team,
             [&](int /*block*/, Index i, const linalg::Row& row, const linalg::Top& top) {
               // Dividing once keeps equal sums of whole numbers equal.
               const double total = exact_sum(source, i, row, top.positions);
               if (!top.keys.empty() && !std::isnan(total)) {
                 means[i] = total / static_cast<double>(top.keys.size());
               }
             });
  return means;
}

}  // namespace

std::vector<Index> classify(const linalg::Source& source, const Request& request,
                            const linalg::Team& team) {
  const Classes::By by = request.options.classes.by;
  if (by == Classes::By::nothing || by == Classes::By::label) return request.labelled;
  std::vector<Index> ranked = indices(0, source.rows());
  std::erase_if(ranked, [&](Index i) { return request.width[i] == 0; });
  if (by == Classes::By::score) {
    const std::vector<double> means = mean_top_scores(source, request, team);
    std::ranges::stable_sort(ranked, {}, [&](Index i) { return means[i]; });
  }
  std::vector<Index> classes(source.rows());
  for (Offset rank = 0; rank < std::ssize(ranked); ++rank) {
    classes[ranked[rank]] = static_cast<Index>(rank * request.classes / std::ssize(ranked));
  }
  return classes;
}

}  // namespace maskopt::balancing
