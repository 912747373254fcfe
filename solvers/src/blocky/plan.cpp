#include <cmath>
#include <stdexcept>
#include <utility>

#include "blocky/plan_check.hpp"
#include "blocky/schedules.hpp"
#include "blocky/terms.hpp"
#include "maskopt/linalg/memo.hpp"

namespace maskopt {
namespace {

using linalg::Schedule;
using linalg::Team;

// Versions the schedule apart from the terms, so that any release can use any plan's terms.
constexpr std::int64_t kScheduleFormat = 1;

/// Calls visit(name, list) for each saved list of the terms.
template <class Terms, class Visit>
void visit_terms(Terms& terms, const Visit& visit) {
  visit("signs", terms.signs);
  visit("term_ptr", terms.term_start);
  visit("row_ptr", terms.row_sides.row_start);
  visit("rows", terms.row_sides.columns);
  visit("col_ptr", terms.col_sides.row_start);
  visit("cols", terms.col_sides.columns);
  visit("residual_rows", terms.residual_rows);
  visit("residual_cols", terms.residual_cols);
  visit("residual_values", terms.residual_values);
}

template <class Steps, class Visit>
void visit_schedule(Steps& schedule, const Visit& visit) {
  visit("step_ptr", schedule.step_start);
  visit("step_inputs", schedule.inputs);
  visit("step_rows", schedule.targets);
}

template <class Integer>
void read_list(const PlanMembers& members, const std::string& name, std::vector<Integer>& list) {
  const auto found = members.find(name);
  if (found == members.end()) throw std::invalid_argument("a block plan needs the member " + name);
  for (const std::int64_t value : found->second) {
    if (!std::in_range<Integer>(value)) {
      throw std::invalid_argument(name + " holds " + std::to_string(value) + ", out of range");
    }
  }
  list.assign(found->second.begin(), found->second.end());
}

std::vector<Index> read_numbers(const PlanMembers& members, const std::string& name, int count) {
  std::vector<Index> list;
  read_list(members, name, list);
  if (std::ssize(list) == count) return list;
  throw std::invalid_argument(name + " must have length " + std::to_string(count));
}

/// Each rectangle of that sign is summed once and added to its rows.
Schedule term_by_term(const BlockTerms& terms, Index sign, const Team& team) {
  Schedule schedule{terms.rows(), terms.cols()};
  std::vector<Index> sum_of(terms.rectangles(), -1);
  for (Index term = 0; term < terms.count(); ++term) {
    if (terms.signs[term] != sign) continue;
    for (Offset r = terms.term_start[term]; r < terms.term_start[term + 1]; ++r) {
      sum_of[r] = schedule.add_step(terms.col_sides.row(static_cast<Index>(r)));
    }
  }
  const Pattern rectangles = blocky::transposed(terms.row_sides.view(), team);
  for (Index i = 0; i < terms.rows(); ++i) {
    for (const Index r : rectangles.row(i)) {
      if (sum_of[r] >= 0) schedule.inputs.push_back(sum_of[r]);
    }
    schedule.end_step(i);
  }
  return blocky::tidied(schedule, team);
}

}  // namespace

Offset blocky::stored_numbers(const BlockTerms& terms) {
  Offset count = 0;
  visit_terms(terms, [&](const char* /*name*/, const auto& list) { count += std::ssize(list); });
  return count;
}

TermCost cost_of(const BlockTerms& terms, Index count) {
  const Offset rectangles = terms.term_start[count];
  const Offset sides =
      terms.row_sides.row_start[rectangles] + terms.col_sides.row_start[rectangles];
  const Offset offsets = (count + 1) + 2 * (rectangles + 1);
  return {sides, (count + offsets + sides) * Offset{sizeof(Index)}};
}

std::string_view to_string(ProductMethod method) {
  if (method == ProductMethod::csr) return "csr";
  return method == ProductMethod::dense ? "dense" : "shared";
}

struct BlockPlan::State {
  BlockTerms terms;
  Schedule schedule;
  ProductMethod method = ProductMethod::csr;
  double mask_error = 0;
  /// By part, and by whether it is transposed.
  linalg::Memo<std::pair<Part, bool>, linalg::SumProgram> programs;
};

BlockPlan::BlockPlan() : state_(std::make_shared<State>()) {}

BlockPlan::BlockPlan(BlockTerms terms, Schedule schedule, ProductMethod method) : BlockPlan() {
  blocky::check_terms(terms);
  blocky::check_agreement(terms, schedule);
  double squares = 0;
  for (const double value : terms.residual_values) squares += value * value;
  state_->mask_error = std::sqrt(squares);
  state_->terms = std::move(terms);
  state_->schedule = std::move(schedule);
  state_->method = method;
}

BlockPlan BlockPlan::from_members(const PlanMembers& members, const Team& team) {
  const auto read = [&](const char* name, auto& list) { read_list(members, name, list); };
  BlockTerms terms;
  visit_terms(terms, read);
  const std::vector<Index> shape = read_numbers(members, "shape", 2);
  terms.row_sides.rows = static_cast<Index>(std::ssize(terms.row_sides.row_start) - 1);
  terms.col_sides.rows = static_cast<Index>(std::ssize(terms.col_sides.row_start) - 1);
  terms.row_sides.cols = shape[0];
  terms.col_sides.cols = shape[1];

  if (!members.contains("schedule_format") ||
      read_numbers(members, "schedule_format", 1)[0] != kScheduleFormat) {
    blocky::check_terms(terms);
    const blocky::Forms mask(blocky::to_runs(blocky::add_up(terms, team).view(), team), team);
    blocky::Compiled compiled = blocky::compile(mask, team);
    return {std::move(terms), std::move(compiled.schedule), compiled.method};
  }
  Schedule schedule{shape[0], shape[1]};
  visit_schedule(schedule, read);
  const Index method = read_numbers(members, "schedule_method", 1)[0];
  if (method < 0 || method > static_cast<Index>(ProductMethod::shared)) {
    throw std::invalid_argument("schedule_method must be 0, 1 or 2");
  }
  return {std::move(terms), std::move(schedule), static_cast<ProductMethod>(method)};
}

std::vector<std::string> BlockPlan::member_names() {
  std::vector<std::string> names;
  for (const auto& member : BlockPlan().members()) names.push_back(member.first);
  return names;
}

PlanMembers BlockPlan::members() const {
  PlanMembers members{{"shape", {rows(), cols()}},
                      {"schedule_format", {kScheduleFormat}},
                      {"schedule_method", {static_cast<std::int64_t>(method())}}};
  const auto write = [&](const char* name, const auto& list) {
    members[name].assign(list.begin(), list.end());
  };
  visit_terms(terms(), write);
  visit_schedule(schedule(), write);
  return members;
}

const BlockTerms& BlockPlan::terms() const { return state_->terms; }
const Schedule& BlockPlan::schedule() const { return state_->schedule; }
ProductMethod BlockPlan::method() const { return state_->method; }
double BlockPlan::mask_error() const { return state_->mask_error; }

Offset BlockPlan::bytes() const {
  Offset count = blocky::stored_numbers(terms());
  visit_schedule(schedule(),
                 [&](const char* /*name*/, const auto& list) { count += std::ssize(list); });
  return count * Offset{sizeof(Index)};
}

const linalg::SumProgram& BlockPlan::program(Part part, bool transposed, const Team& team) const {
  return state_->programs.get({part, transposed}, [&] {
    const Index sign = part == Part::positive ? 1 : -1;
    Schedule steps = part == Part::whole ? schedule() : term_by_term(terms(), sign, team);
    if (transposed) {
      steps = blocky::reversed(steps, team);
      // Tables are already in the order that suits the cache.
      if (method() != ProductMethod::dense) steps = blocky::tidied(steps, team);
    }
    return linalg::SumProgram(std::move(steps), team);
  });
}

Pattern to_mask(const BlockPlan& plan) { return blocky::add_up(plan.terms(), Team()); }

}  // namespace maskopt
