#include "transport_problem.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "maskopt/graph/memory.hpp"

namespace maskopt::cli {
namespace {

void take_masses(const std::string& path, const io::Array& array, io::Shared<double>& masses,
                 TransportOptions& options) {
  masses = widen(path, array.elements);
  if (std::holds_alternative<io::Shared<float>>(array.elements)) {
    options.mass_rounding = kFloat32MassRounding;
  }
}

void read_masses(const std::string& path, Index side, io::Shared<double>& masses,
                 TransportProblem& problem, const io::ReadOptions& options) {
  if (path.empty()) return;
  take_masses(path, io::read_list(path, side, options), masses, problem.options);
  problem.batch.source += ", " + path;
  const std::int64_t items = problem.batch.size();
  if (std::ssize(masses) == side || std::ssize(masses) == side * items) return;
  throw std::invalid_argument(fmt::format("{}: holds {} masses, but {} are needed{}", path,
                                          masses.size(), side,
                                          items > 1 ? ", once or for every item" : ""));
}

/// The cells of a stack of grids, as points.
MatrixView cells_of(const io::Array& grids, const std::string& path, ScoreBatch& batch) {
  const io::Shape& shape = grids.shape;
  constexpr std::int64_t kMostCells = std::int64_t{1} << 29;
  if (shape.size() < 2 || io::element_count(shape) == 0 ||
      shape[shape.size() - 2] * shape.back() > kMostCells) {
    throw std::invalid_argument(fmt::format("{}: is {}, but a grid has two axes and 1 to {} cells",
                                            path, io::describe(shape), kMostCells));
  }
  const auto count = static_cast<double>(shape[shape.size() - 2] * shape.back());
  io::reading(path, [&] { require_memory(count * 2 * sizeof(double), "its grid"); });
  const auto cells = std::make_shared<const std::vector<double>>(
      grid_cells(static_cast<Index>(shape[shape.size() - 2]), static_cast<Index>(shape.back())));
  batch.storage.push_back(cells);
  return {cells->data(), std::ssize(*cells) / 2, 2, 2};
}

void read_grids(const TransportFlags& flags, TransportProblem& problem,
                const io::ReadOptions& options) {
  if (!flags.source.empty() || !flags.target.empty()) {
    throw std::invalid_argument("--grids are the masses, so --source and --target do not apply");
  }
  ScoreBatch& batch = problem.batch;
  const io::Array first = io::read_array(flags.grids[0], options);
  const io::Array second = io::read_array(flags.grids[1], options);
  const Scores cells(Scores::Storage(Scores::Factors{cells_of(first, flags.grids[0], batch),
                                                     cells_of(second, flags.grids[1], batch)}));
  batch.source = flags.grids[0] + " and " + flags.grids[1];
  const io::Shape axes(first.shape.begin(), first.shape.end() - 2);
  const io::Shape other(second.shape.begin(), second.shape.end() - 2);
  if (!axes.empty() && !other.empty() && axes != other) {
    throw std::invalid_argument(batch.source + ": their batch axes differ");
  }
  batch.axes = axes.empty() ? other : axes;
  batch.rows = cells.rows();
  batch.cols = cells.cols();
  batch.items.assign(batch.size(), cells);
  restrict_batch(batch, flags.costs.allowed, options);
  take_masses(flags.grids[0], first, problem.source, problem.options);
  take_masses(flags.grids[1], second, problem.target, problem.options);
}

Metric to_metric(const std::string& name) {
  if (name == "cityblock") return Metric::cityblock;
  return name == "euclidean" ? Metric::euclidean : Metric::sqeuclidean;
}

}  // namespace

std::vector<std::string> TransportFlags::files() const {
  std::vector<std::string> all{costs.matrix,  costs.edges, costs.queries, costs.keys,
                               costs.allowed, source,      target};
  all.insert(all.end(), points.begin(), points.end());
  all.insert(all.end(), grids.begin(), grids.end());
  return all;
}

TransportProblem read_problem(const TransportFlags& flags, const io::ReadOptions& options) {
  ScoreFlags from = flags.costs;
  const int spatial = int{!flags.points.empty()} + int{!flags.grids.empty()};
  const int stored = int{!from.matrix.empty()} + int{!from.edges.empty()};
  if (spatial + stored + int{!from.queries.empty()} != 1 ||
      from.queries.empty() != from.keys.empty()) {
    throw std::invalid_argument(
        "give exactly one of --cost, --edges, --queries with --keys, --points, or --grids");
  }
  if (spatial == 0 && !flags.metric.empty()) {
    throw std::invalid_argument("--metric applies only to --points and --grids");
  }
  TransportProblem problem{.options = {.normalize = flags.normalize,
                                       .entropy = flags.entropy,
                                       .quadratic = flags.quadratic,
                                       .density = flags.density,
                                       .tolerance = flags.tolerance}};
  if (flags.grids.empty()) {
    if (spatial > 0) from = {"", "", flags.points[0], flags.points[1], from.allowed};
    problem.batch = read_scores(from, options);
    read_masses(flags.source, problem.batch.rows, problem.source, problem, options);
    read_masses(flags.target, problem.batch.cols, problem.target, problem, options);
  } else {
    read_grids(flags, problem, options);
  }
  problem.options.source = problem.source;
  problem.options.target = problem.target;
  for (const Scores& item : problem.batch.items) {
    if (spatial == 0) {
      problem.costs.emplace_back(item);
      continue;
    }
    const auto& [sources, targets] = std::get<Scores::Factors>(item.storage());
    problem.costs.emplace_back(Points{sources, targets, to_metric(flags.metric), item.allowed()});
  }
  return problem;
}

}  // namespace maskopt::cli
