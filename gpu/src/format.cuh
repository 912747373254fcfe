// Sixteen bytes of a row in each element type, and their values as floats in registers.
#pragma once

#include <cmath>
#include <type_traits>

#include "arguments.hpp"
#include "divisor.hpp"
#include "platform.hpp"

namespace maskopt::gpu {

/// For a number that is not negative.
MASKOPT_DEVICE Index operator/(Index number, const Divisor& divisor) {
  const auto n = static_cast<std::uint32_t>(number);
  const auto high = static_cast<std::uint32_t>(std::uint64_t{n} * divisor.factor >> 32);
  return static_cast<Index>((high + n) >> divisor.shift);
}
MASKOPT_DEVICE Index operator%(Index number, const Divisor& divisor) {
  return number - number / divisor * divisor.value;
}

/// Indexed by constants alone once loops are unrolled, so that it stays in registers.
template <class T, int kCount>
struct Few {
  T at[kCount];

  MASKOPT_DEVICE T& operator[](int i) { return at[i]; }
  MASKOPT_DEVICE const T& operator[](int i) const { return at[i]; }
};

template <int kCount>
using Floats = Few<float, kCount>;

template <int kCount>
MASKOPT_DEVICE void add_scaled(Floats<kCount>& sum, float factor, const Floats<kCount>& term) {
  for (int i = 0; i < kCount; ++i) sum[i] = fmaf(factor, term[i], sum[i]);
}

template <int kCount>
MASKOPT_DEVICE void multiply(Floats<kCount>& values, float factor) {
  for (float& value : values.at) value *= factor;
}

constexpr int kPacketFloats = 4;

/// Packet `part` of floats that are kept in memory at full precision.
template <int kCount>
MASKOPT_DEVICE Packet part_of(const Floats<kCount>& values, int part) {
  Packet packet;
  for (int i = 0; i < kPacketFloats; ++i)
    packet.words[i] = to_bits(values[part * kPacketFloats + i]);
  return packet;
}

template <int kCount>
MASKOPT_DEVICE void set_part(Floats<kCount>& values, int part, const Packet& packet) {
  for (int i = 0; i < kPacketFloats; ++i)
    values[part * kPacketFloats + i] = from_bits(packet.words[i]);
}

/// Without `kAligned`, memory is reached an element at a time, and `count` of them are in the row.
template <Type kType, bool kAligned>
struct Format {
  using Bits = std::conditional_t<kType == Type::float32, std::uint32_t, std::uint16_t>;
  static constexpr bool kWhole = kAligned;
  static constexpr int kCount = sizeof(Packet) / sizeof(Bits);
  static constexpr int kParts = kCount / kPacketFloats;
  using Values = Floats<kCount>;

  static MASKOPT_DEVICE Packet load(const char* from, int count) {
    if constexpr (kAligned) {
      return load_packet(from);
    } else {
      Packet packet{};
      for (int i = 0; i < kCount; ++i) {
        if (i < count) put(packet, i, reinterpret_cast<const Bits*>(from)[i]);
      }
      return packet;
    }
  }

  static MASKOPT_DEVICE Values unpack(const Packet& packet) {
    Values values;
    for (int i = 0; i < kCount; ++i) {
      const std::uint32_t word = packet.words[i / kParts];
      if constexpr (kType == Type::float32) {
        values[i] = from_bits(word);
      } else if constexpr (kType == Type::bfloat16) {
        values[i] = from_bits(i % 2 == 0 ? word << 16 : word & 0xffff0000U);
      } else {
        values[i] = from_float16(static_cast<std::uint16_t>(word >> (i % 2 * 16)));
      }
    }
    return values;
  }

  static MASKOPT_DEVICE void store(char* to, int count, const Values& values) {
    if constexpr (kAligned) {
      Packet packet{};
      for (int i = 0; i < kCount; ++i) put(packet, i, rounded(values[i]));
      store_packet(to, packet);
    } else {
      for (int i = 0; i < kCount; ++i) {
        if (i < count) reinterpret_cast<Bits*>(to)[i] = static_cast<Bits>(rounded(values[i]));
      }
    }
  }

 private:
  static MASKOPT_DEVICE void put(Packet& packet, int i, std::uint32_t bits) {
    packet.words[i / kParts] |= bits << (i % kParts * 16);
  }
  static MASKOPT_DEVICE std::uint32_t rounded(float value) {
    if (kType == Type::float32) return to_bits(value);
    return kType == Type::float16 ? to_float16(value) : to_bfloat16(value);
  }
};

/// Rows that lie a fixed number of bytes apart.
struct Ladder {
  /// An unsigned product of this form is one instruction.
  [[nodiscard]] MASKOPT_DEVICE char* at(Index row) const {
    return first + std::uint64_t{static_cast<std::uint32_t>(row)} * step;
  }

  char* first;
  std::uint32_t step;
};

/// The columns of one head that a lane holds. A lane past the end of the row stores nothing, and
/// loads what the row's first lane does, which spares every gather a test.
template <class F>
class Strip : public Ladder {
 public:
  MASKOPT_DEVICE Strip(const Rows& rows, unsigned batch, unsigned head, Index packet)
      : Ladder{rows.data + batch * rows.batch_bytes + head * rows.head_bytes, rows.row_bytes},
        count_(rows.width - packet * F::kCount) {
    // A tensor with no rows may have no address.
    if (is_in_row() && first != nullptr) first += packet * unsigned{sizeof(Packet)};
    keep_in_registers(first);
  }

  [[nodiscard]] MASKOPT_DEVICE bool is_in_row() const { return count_ > 0; }
  [[nodiscard]] MASKOPT_DEVICE Packet load(Index row) const { return F::load(at(row), count_); }
  [[nodiscard]] MASKOPT_DEVICE typename F::Values values(Index row) const {
    return F::unpack(load(row));
  }
  MASKOPT_DEVICE void store(Index row, const typename F::Values& values) const {
    if (is_in_row()) F::store(at(row), count_, values);
  }
  /// This lane's term of the dot product of two rows.
  [[nodiscard]] MASKOPT_DEVICE float dot(const typename F::Values& row, const Packet& other) const {
    const typename F::Values factors = F::unpack(other);
    float sum = 0;
    for (int i = 0; i < F::kCount; ++i) sum = fmaf(row[i], factors[i], sum);
    return is_in_row() ? sum : 0;
  }

 private:
  Index count_;
};

constexpr int packet_count(Type type) { return sizeof(Packet) / size_of(type); }

/// Starts the kernel that `choose` names for the operands' format. An empty grid is no error.
template <class Choose, class Arguments>
void launch(const Operands& operands, const Grid& grid, const Arguments& arguments, Choose choose) {
  if (grid.blocks == 0) return;
  const auto start = [&](auto aligned, auto unaligned) {
    start_kernel(operands.aligned() ? choose(aligned) : choose(unaligned), grid, arguments);
  };
  switch (operands.type()) {
    case Type::float32:
      return start(Format<Type::float32, true>{}, Format<Type::float32, false>{});
    case Type::float16:
      return start(Format<Type::float16, true>{}, Format<Type::float16, false>{});
    case Type::bfloat16:
      return start(Format<Type::bfloat16, true>{}, Format<Type::bfloat16, false>{});
  }
}

}  // namespace maskopt::gpu
