#include <cmath>

#include "harness.hpp"
#include "maskopt/gpu/attention.hpp"
#include "maskopt/gpu/products.hpp"
#include "trials.hpp"

namespace maskopt::gpu::test {
namespace {

using support::HostSchedule;
using support::stream;
using support::Uploaded;

const HostMask two_rows{2, 3, 1, 1, {0, 2, 3}, {0, 2, 1}};

const Test bad_masks("arguments: malformed masks", [] {
  const auto refused = [](const std::string& words, const HostMask& mask) {
    expect_refusal(words, [&] { return Mask(mask.view()); });
  };
  refused("row 1 of the mask has column 3, which is out", {2, 3, 1, 1, {0, 2, 3}, {0, 2, 3}});
  refused("column -1", {2, 3, 1, 1, {0, 2, 3}, {0, -1, 1}});
  refused("row 0 of the mask has column 2 twice", {2, 3, 1, 1, {0, 2, 3}, {2, 2, 1}});
  refused("does not rise", {2, 3, 1, 1, {0, 3, 2}, {0, 2, 1}});
  refused("does not rise", {2, 3, 1, 1, {1, 2, 3}, {0, 2, 1}});
  refused("negative", {-2, 3});
  refused("negative", {2, 3, -1, -1});
  refused("null", {1, 3, 1, 1, {0, 1}});
  refused("2^31 entries", {1, 3, 1, 1, {0, Offset{1} << 31}});
  const Mask mask(two_rows.view());
  const Buffer small(mask.device_bytes() - 1);
  expect_refusal("but needs", [&] { return mask.upload(small.memory(), stream()); });
});

const Test bad_schedules("arguments: malformed schedules", [] {
  const auto refused = [](const std::string& words, const HostSchedule& schedule) {
    expect_refusal(words, [&] { return Plan(schedule.view()); });
  };
  refused("step 0 reads", {1, 2, {0, 1}, {2}, {0}});
  refused("step 0 reads", {1, 2, {0, 1}, {-1}, {0}});
  refused("step 0 writes outside", {1, 2, {0, 1}, {0}, {1}});
  refused("step 1 writes the same", {1, 2, {0, 1, 2}, {0, 1}, {0, 0}});
  refused("does not rise", {1, 2, {0, 2, 1}, {0, 1}, {0, -1}});
  refused("negative", {-1, 2});
  refused("more than 2^30", {1 << 30, 1 << 30});
});

const Test bad_tensors("arguments: tensors that do not fit", [] {
  const Uploaded mask{Mask(two_rows.view())};
  const Buffer memory(1024);
  const Tensor by_row{memory.as<void>(), Type::float16, {1, 4, 2, 16}};
  const Tensor by_column{memory.as<void>(), Type::float16, {1, 2, 3, 16}};
  const Attention good{mask.handle, by_row, by_column, by_column, by_row, memory.as<float>()};
  const auto refused = [&](const std::string& words, void (*spoil)(Attention&)) {
    Attention attention = good;
    spoil(attention);
    expect_refusal(words, [&] { attention_forward(attention, {}, stream()); });
  };
  refused("keys has the shape [1, 2, 4, 16], not [1, 2, 3, 16]",
          [](Attention& a) { a.keys.shape.rows = 4; });
  refused("values differs in type", [](Attention& a) { a.values.type = Type::bfloat16; });
  refused("3 heads, which does not divide 4", [](Attention& a) { a.values.shape.heads = 3; });
  refused("the mask has 3 heads", [](Attention& a) { a.mask.heads = 3; });
  refused("a batch of 2", [](Attention& a) { a.mask.batch = 2; });
  refused("from 1 to 128", [](Attention& a) { a.queries.shape.width = 129; });
  refused("queries is null", [](Attention& a) { a.queries.data = nullptr; });
  refused("log_sums is null", [](Attention& a) { a.log_sums = nullptr; });
  refused("not aligned", [](Attention& a) { a.out.data = static_cast<char*>(a.out.data) + 1; });
  refused("stride", [](Attention& a) { a.keys.strides.row = -16; });
  refused("stride", [](Attention& a) { a.keys.strides.row = 1 << 30; });
  refused("overlap", [](Attention& a) { a.out.strides.head = 0; });
  refused("overlap", [](Attention& a) { a.out.strides.head = a.out.strides.row; });
  refused("overlap", [](Attention& a) { a.out.strides.head = 2 * a.out.strides.row - 1; });
  refused("not finite", [](Attention& a) { a.scale = NAN; });
  refused("too large", [](Attention& a) { a.queries.shape.batch = 1 << 30; });
  expect_refusal("the workspace has 0 bytes", [&] {
    attention_backward(good, {by_row, by_row, by_column, by_column}, {}, stream());
  });

  Attention forward_only = good;
  const Uploaded rows_only(Mask(two_rows.view(), Transpose::none));
  forward_only.mask = rows_only.handle;
  expect(attention_forward_bytes(forward_only) == 0, "short rows need a workspace");
  expect_refusal("without its transpose", [&] { attention_backward_bytes(forward_only); });
  expect_refusal("Transpose::entries", [&] {
    weighted_product({rows_only.handle, memory.as<float>(), by_row, by_column, true}, {}, stream());
  });
});

const Test launch_limits("arguments: more blocks or packets than 32 bits can number", [] {
  const Uploaded mask{Mask(two_rows.view())};
  const Buffer memory(16);
  const auto tensor = [&](const Shape& shape) {
    return Tensor{memory.as<void>(), Type::float32, shape};
  };
  constexpr Index kMany = 1 << 16;
  expect_refusal("too large", [&] {
    sampled_product(
        {mask.handle, tensor({kMany, kMany, 2, 4}), tensor({kMany, 1, 3, 4}), memory.as<float>()},
        stream());
  });
  const Uploaded plan{Plan(HostSchedule{1, 1, {0, 1}, {0}, {0}}.view())};
  for (const Shape& shape : {Shape{kMany, kMany, 1, 1}, Shape{1, 1, 1, 1 << 29}}) {
    expect_refusal("too large",
                   [&] { plan_product(plan.handle, tensor(shape), tensor(shape), {}, stream()); });
  }
});

const Test no_items("arguments: an empty batch needs no memory", [] {
  const Uploaded mask{Mask(two_rows.view())};
  const Tensor by_row{nullptr, Type::float32, {0, 1, 2, 4}};
  const Tensor by_column{nullptr, Type::float32, {0, 1, 3, 4}};
  const WeightedProduct product{mask.handle, nullptr, by_column, by_row};
  expect(weighted_product_bytes(product) == 0, "it needs a workspace");
  weighted_product(product, {}, stream());
  sampled_product({mask.handle, by_row, by_column}, stream());
});

const Test far("arguments: rows, heads and items more than 4 GB apart", [] {
  constexpr Offset kStep = 360'000'000;
  constexpr Index kLast = 3;
  // Only the rows in use are ever touched.
  const std::unique_ptr<void, void (*)(void*)> memory(
      support::allocate((kLast * kStep + 4) * sizeof(float)), support::release);
  for (Index k = 0; k <= kLast; ++k) {
    const std::vector<float> row(4, static_cast<float>(k + 1));
    copy_to_device(static_cast<float*>(memory.get()) + k * kStep, row.data(), 16, stream());
  }
  for (const Shape& shape : {Shape{4, 1, 1, 4}, Shape{1, 4, 1, 4}, Shape{1, 1, 4, 4}}) {
    HostMask identity{shape.rows, shape.rows};
    for (Index i = 0; i < shape.rows; ++i) {
      identity.columns.push_back(i);
      identity.end_row();
    }
    const Uploaded mask{Mask(identity.view())};
    const ConstTensor rows{memory.get(), Type::float32, shape, {kStep, kStep, kStep}};
    const Buffer out(4 * sizeof(float));
    sampled_product({mask.handle, rows, rows, out.as<float>()}, stream());
    expect(out.read<float>() == std::vector<float>{4, 16, 36, 64}, "a far row was missed");
  }
});

}  // namespace
}  // namespace maskopt::gpu::test
