#include <algorithm>
#include <cmath>
#include <functional>

#include "harness.hpp"
#include "trials.hpp"

namespace maskopt::gpu::test {
namespace {

/// Entry (i, j) of mask m is there with the probability chance(m, i, j). Rows are not sorted.
HostMask random_mask(HostMask mask, const std::function<double(Index, Index, Index)>& chance) {
  Random random(mask.rows * 7 + mask.cols);
  for (Index m = 0; m < mask.batch * mask.heads; ++m) {
    for (Index i = 0; i < mask.rows; ++i) {
      for (Index j = 0; j < mask.cols; ++j) {
        if (std::bernoulli_distribution(chance(m, i, j))(random)) mask.columns.push_back(j);
      }
      std::shuffle(mask.columns.begin() + mask.row_start.back(), mask.columns.end(), random);
      mask.end_row();
    }
  }
  return mask;
}

/// Rows from empty to full, and a column with no entries.
HostMask uneven_mask(const HostMask& shape) {
  return random_mask(shape, [&](Index m, Index i, Index j) {
    return j == 1 ? 0 : (i + m) % shape.rows / (shape.rows - 1.0);
  });
}

void check_all(const HostMask& mask, const Trial& trial) {
  check_attention(mask, trial);
  check_products(mask, trial);
}

bool same_bits(const AttentionResult& a, const AttentionResult& b) {
  return a.out.values == b.out.values && a.log_sums == b.log_sums &&
         a.query_gradient.values == b.query_gradient.values &&
         a.key_gradient.values == b.key_gradient.values &&
         a.value_gradient.values == b.value_gradient.values;
}

const Test widths("masks: every type and size of head", [] {
  const HostMask mask = uneven_mask({6, 19});
  for (const Type type : kTypes) {
    for (const Index width : {1, 8, 16, 17, 24, 32, 48, 64, 80, 96, 100, 127, 128}) {
      check_all(mask, {type, width});
    }
    check_attention(mask, {type, 16, 128});
    check_attention(mask, {type, 72, 21});
  }
});

const Test layouts("masks: strides and odd addresses", [] {
  const HostMask mask = uneven_mask({5, 7});
  for (const Type type : kTypes) {
    for (const Layout layout : {Layout::interleaved, Layout::shifted, Layout::ragged}) {
      check_all(mask, {.type = type, .width = 32, .batch = 2, .heads = 2, .layout = layout});
    }
  }
});

const Test sharing("masks: shared masks and grouped queries", [] {
  for (const Index mask_batch : {1, 2}) {
    for (const Index mask_heads : {1, 2, 6}) {
      const HostMask mask = uneven_mask({4, 5, mask_batch, mask_heads});
      for (const Index key_heads : {1, 3, 6}) {
        check_all(mask, {Type::float32, 16, 16, 2, 6, key_heads});
      }
    }
  }
});

const Test long_lines("masks: global keys and global queries", [] {
  // The two masks have their long lines in different places and numbers.
  const HostMask tall = random_mask({600, 9, 1, 2}, [](Index m, Index i, Index j) {
    return j == m || (j == 4 && m == 1 && i < 257) || (j == 5 && i < 256) ? 1 : j > 5 ? 0.05 : 0;
  });
  const HostMask wide = random_mask({5, 600, 1, 2}, [](Index m, Index i, Index j) {
    return i == m || (i == 3 && m == 0 && j < 257) ? 1 : 0.02;
  });
  for (const HostMask* mask : {&tall, &wide}) {
    check_all(*mask, {Type::bfloat16, 16, 24, 1, 2, 2});
    check_all(*mask, {Type::float32, 5, 3, 1, 2, 1});
  }
  // More pieces than a warp has groups.
  const auto first = [](Index, Index i, Index) { return i == 0 ? 1 : 0.01; };
  check_all(random_mask({2, 800}, first), {Type::float32, 128});
});

const Test fixed_width("masks: a fixed width needs no row starts", [] {
  Random random(1);
  const HostMask mask = support::balanced_mask(70, 64, 2, random);
  const Trial trial{.heads = 2};
  const AttentionInputs in(mask, trial);
  const MaskView view{
      .rows = 70, .cols = 70, .columns = mask.columns.data(), .width = 64, .heads = 2};
  expect(same_bits(check_attention(mask, trial, in), run_attention(view, trial, in)),
         "the two forms differ");
});

const Test repeatable("masks: the same bits every run", [] {
  Random random(2);
  const HostMask mask = support::top_mask(300, 8, 1, 3, random);
  const Trial trial{Type::float32, 16, 16, 1, 2, 1};
  const AttentionInputs in(mask, trial);
  expect(same_bits(check_attention(mask, trial, in), run_attention(mask.view(), trial, in)),
         "two runs differ");
});

const Test empty("masks: nothing to do", [] {
  const auto none = [](Index, Index, Index) { return 0; };
  for (const HostMask& shape : {HostMask{0, 0}, HostMask{0, 5}, HostMask{5, 0}, HostMask{3, 3}}) {
    check_all(random_mask(shape, none), {.heads = 2, .key_heads = 1});
  }
  check_all(uneven_mask({3, 3}), {.batch = 0});
  check_all(uneven_mask({3, 3}), {.heads = 0});

  const HostMask mask = random_mask({1, 1}, none);
  const AttentionResult result = check_attention(mask, {}, {mask, {}});
  expect(result.log_sums[0] == -HUGE_VAL, "a row with no keys has a log sum");
});

const Test leaks("masks: what is masked out does no harm", [] {
  const HostMask causal =
      random_mask({21, 21}, [](Index, Index i, Index j) { return j <= i && j > 0; });
  for (const Type type : kTypes) {
    for (const Index width : {24, 21, 64}) {
      const Trial trial{type, width};
      AttentionInputs in(causal, trial);
      const AttentionResult clean = check_attention(causal, trial, in);
      // No entry is in row 0 or column 0, where padding would most likely point.
      for (Array* array : {&in.queries, &in.keys, &in.values, &in.upstream}) {
        std::ranges::fill(array->row(0, 0, 0), NAN);
      }
      expect(same_bits(clean, run_attention(causal.view(), trial, in)), "an unused row leaked");

      std::ranges::fill(in.values.row(0, 0, 13), HUGE_VAL);
      std::ranges::fill(in.keys.row(0, 0, 14), NAN);
      const AttentionResult spoilt = run_attention(causal.view(), trial, in);
      for (Index i = 0; i < causal.rows; ++i) {
        const auto row = spoilt.out.row(0, 0, i);
        expect(i < 13 ? std::ranges::equal(row, clean.out.row(0, 0, i)) : !std::isfinite(row[0]),
               "row " + std::to_string(i) + " is wrong");
      }
    }
  }
});

const Test same_scores("masks: both passes round a score alike", [] {
  // At this scale a row's best key takes all its weight, and a last bit would make that 0 or huge.
  constexpr float kScale = 0x1p24F;
  const HostMask mask = uneven_mask({12, 19});
  for (const Type type : kTypes) {
    for (const Index width : {24, 64, 128}) {
      const Trial trial{type, width};
      const AttentionInputs in(mask, trial);
      const AttentionResult found = run_attention(mask.view(), trial, in, kScale);
      const AttentionResult wanted =
          reference_attention(mask, in.queries, in.keys, in.values, in.upstream, kScale, found.out);
      expect_close(found.value_gradient.values, wanted.value_gradient.values, rounding(type), 1,
                   trial.name());
    }
  }
});

const Test extreme("masks: scores far from zero", [] {
  const HostMask mask =
      random_mask({3, 300}, [](Index, Index i, Index) { return i == 0 ? 1 : 0.1; });
  const Trial trial{Type::float32, 16};
  // Small integers have exact dot products, so only the softmax itself can lose precision.
  AttentionInputs in(mask, trial);
  for (Array* array : {&in.queries, &in.keys}) {
    for (double& value : array->values) value = std::round(2 * std::abs(value));
  }
  for (const float scale : {0x1p20F, -0x1p20F, 0.0F}) {
    const AttentionResult found = run_attention(mask.view(), trial, in, scale);
    const AttentionResult wanted =
        reference_attention(mask, in.queries, in.keys, in.values, in.upstream, scale, found.out);
    expect_close(found.out.values, wanted.out.values, rounding(trial.type), 1, "out");
    expect_close(found.value_gradient.values, wanted.value_gradient.values, rounding(trial.type), 1,
                 "gradient of values");
  }
});

}  // namespace
}  // namespace maskopt::gpu::test
