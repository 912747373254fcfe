#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "balance_plot.hpp"
#include "block_commands.hpp"
#include "commands.hpp"
#include "transport_plot.hpp"

namespace maskopt::cli {
namespace {

constexpr Index kWidth = 64;
/// What demo/make_head.py chose.
constexpr const char* kHeadName = "GPT-2, layer 0, head 5";

constexpr char kHeadFile[] =
#include "demo_head.inc"
    ;

/// The expected score of a mask whose rows pick their keys at random.
double chance_score(const MatrixView& queries, const MatrixView& keys) {
  const auto sum_of_rows = [](const MatrixView& view) -> Eigen::VectorXd {
    const Eigen::Map<const Eigen::MatrixXf> transposed(std::get<const float*>(view.data), view.cols,
                                                       view.rows);
    return transposed.cast<double>().rowwise().sum();
  };
  const double total = sum_of_rows(queries).dot(sum_of_rows(keys)) / std::sqrt(keys.cols);
  return total * kWidth / static_cast<double>(keys.rows);
}

std::string prepare_picture_path(const std::string& folder, const char* name) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw std::invalid_argument(folder + ": cannot be created: " + error.message());
  std::string path = std::filesystem::path(folder) / name;
  io::check_picture_path(path);
  return path;
}

}  // namespace

Exit run(const DemoCommand& command, const CommonFlags& common) {
  const std::string path = prepare_picture_path(command.folder, "balance.png");
  const std::string plan_path = prepare_picture_path(command.folder, "transport.png");
  const io::Array head = io::parse_npy({{kHeadFile, sizeof(kHeadFile) - 1}, nullptr});
  const MatrixView queries = matrix_at(head.elements, 0, head.shape[1], head.shape[2]);
  const MatrixView keys = matrix_at(head.elements, 1, head.shape[1], head.shape[2]);
  const Scores scores(Scores::Storage(Scores::Factors{queries, keys}));

  const BalanceResult before =
      balance(scores, {.width = kWidth, .min_load = 0, .threads = common.read.threads});
  const BalanceResult after =
      balance(scores, {.width = kWidth, .threads = common.read.threads, .stop = common.read.stop});
  if (after.status == Status::cancelled) throw io::Cancelled();
  // Adding a constant to a row's scores changes no attention, so only the lead over chance counts.
  const double chance = chance_score(queries, keys);
  const double kept = (after.objective - chance) / (before.objective - chance);
  const double gap = after.bound - after.objective;

  const TransportResult plan =
      transport(scores, {.threads = common.read.threads, .stop = common.read.stop});
  if (plan.status == Status::cancelled) throw io::Cancelled();

  const std::string title =
      fmt::format("{}: {} tokens, {} keys a query", kHeadName, scores.rows(), kWidth);
  {
    OutputSet files(common);
    plot_balance(before.mask.view(), after.mask.view(), title).write_png(files.add(path));
    plot_transport(plan, scores.rows(), fmt::format("{}: exact transport", kHeadName))
        .write_png(files.add(plan_path));
    files.commit();
  }

  if (common.json) {
    print_report({{"status", to_string(after.status)},
                  {"objective", after.objective},
                  {"bound", after.bound},
                  {"max_load_before", before.max_load},
                  {"max_load", after.max_load},
                  {"score_kept", kept},
                  {"seconds", after.seconds},
                  {"picture", path},
                  {"transport",
                   {{"status", to_string(plan.status)},
                    {"objective", plan.objective},
                    {"bound", plan.bound},
                    {"seconds", plan.seconds},
                    {"picture", plan_path}}},
                  {"blocks", demo_blocks(command.folder, common)}},
                 true);
  } else {
    fmt::print("A real attention head from OpenAI's {}\n\n", title);
    fmt::print("  busiest key  {} queries under plain top-{}, {} when balanced\n", before.max_load,
               kWidth, after.max_load);
    fmt::print("  score kept   {:.1f}% of what top-{} gains over a random mask\n", 100 * kept,
               kWidth);
    fmt::print("  proven gap   {:.2g} on a total of {:.2f}, over all pairs: {}\n", gap,
               after.objective, to_string(after.status));
    fmt::print("  time         {:.1f} ms\n  picture      {}\n", 1000 * after.seconds, path);
    fmt::print("\nThe same head as transport from queries to keys, at the cost -q.k/sqrt(d)\n\n");
    fmt::print("  plan         {} edges, after {} Newton steps\n", plan.plan.edges(),
               plan.iterations);
    fmt::print("  proven gap   {:.2g} on a cost of {:.4f}, over all pairs: {}\n",
               plan.objective - plan.bound, plan.objective, to_string(plan.status));
    fmt::print("  time         {:.1f} ms\n  picture      {}\n", 1000 * plan.seconds, plan_path);
    demo_blocks(command.folder, common);
  }
  return Exit::solved;
}

}  // namespace maskopt::cli
