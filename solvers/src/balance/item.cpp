#include "balance/item.hpp"

#include "balance/causal.hpp"
#include "balance/classes.hpp"
#include "balance/most_even.hpp"
#include "balance/tiles.hpp"

namespace maskopt::balancing {
namespace {

Scores at_tile_level(const Scores& scores, const Request& request, const linalg::Team& team) {
  return request.options.block > 1 ? pool(scores, request.options.block, team) : scores;
}

std::shared_ptr<const linalg::Source> local_source(const Scores& scores, const Request& request,
                                                   const linalg::Team& team) {
  auto source = linalg::make_source(scores, team);
  const double locality = request.options.locality;
  if (locality == 0 || scores.cols() == 0) return source;
  return with_distance_penalty(std::move(source), locality / scores.cols());
}

}  // namespace

BalanceResult solve_item(const Scores& scores, const Request& request, const linalg::Team& team,
                         Log& log) {
  if (request.options.causal) return choose_causally(scores, request, team, log);
  const Scores tiles = at_tile_level(scores, request, team);
  const Model model(local_source(tiles, request, team), tiles, request, team, log);
  return request.options.most_even ? solve_most_even(model) : model.solve(model.asked_loads());
}

std::vector<Index> classify_item(const Scores& scores, const Request& request,
                                 const linalg::Team& team) {
  const Scores tiles = at_tile_level(scores, request, team);
  return classify(*local_source(tiles, request, team), request, team);
}

}  // namespace maskopt::balancing
