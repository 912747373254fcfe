#include "npy.hpp"

#include <Eigen/Core>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include "bytes.hpp"
#include "maskopt/io/read.hpp"
#include "support.hpp"

namespace maskopt::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';
constexpr int kByteBits = 8;

struct Header {
  std::string_view type;  ///< Without the byte order, such as "f8".
  bool swapped = false;
  bool fortran = false;
  Shape shape;
  std::string_view data;
};

/// What follows a key in the header, which is a Python dictionary.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  const std::size_t value = dictionary.find_first_not_of(": \t\n", colon);
  if (value == std::string_view::npos) refuse("is damaged: its header has no '{}'", key);
  return dictionary.substr(value);
}

Shape parse_shape(std::string_view tuple) {
  const std::size_t close = tuple.find(')');
  if (tuple[0] != '(' || close == std::string_view::npos) refuse("is damaged: it has no shape");
  Shape shape;
  double count = 1;
  for (std::size_t at = 0; (at = tuple.find_first_not_of("(, \t\nL", at)) < close;) {
    std::int64_t side = 0;
    const auto [end, error] = std::from_chars(&tuple[at], &tuple[close], side);
    count *= std::max(static_cast<double>(side), 1.0);
    // Far beyond any file, and low enough that no product of the sides and a size overflows.
    constexpr double kMaxElements = 1e17;
    if (error != std::errc() || side < 0 || count > kMaxElements) {
      refuse("is damaged: its header claims an impossible shape");
    }
    shape.push_back(side);
    at = end - tuple.data();
  }
  return shape;
}

Header parse_header(std::string_view file) {
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  if (!file.starts_with(kMagic)) refuse("is not a NumPy array: it does not begin as .npy does");
  if (file.size() < kLengthAt + 4) refuse("is cut short inside its header");
  const int version = static_cast<unsigned char>(file[kMagic.size()]);
  if (version < 1 || version > 3) refuse("has .npy version {}; 1 to 3 can be read", version);
  const std::size_t start = kLengthAt + (version == 1 ? 2 : 4);
  std::size_t length = 0;
  for (std::size_t at = start; at-- > kLengthAt;) {
    length = length << kByteBits | static_cast<unsigned char>(file[at]);
  }
  if (start + length > file.size()) refuse("is cut short inside its header");
  const std::string_view dictionary = file.substr(start, length);

  std::string_view type = value_of(dictionary, "descr");
  if (type[0] == '[') refuse("holds records; save a plain array of numbers");
  type = type.substr(1, type.find(type[0], 1) - 1);
  const bool swapped = type.starts_with(kNativeOrder == '<' ? '>' : '<');
  if (type.find_first_of("<>|=") == 0) type.remove_prefix(1);
  if (type.empty()) refuse("is damaged: its header has no type");
  const std::string_view fortran = value_of(dictionary, "fortran_order");
  if (!fortran.starts_with("True") && !fortran.starts_with("False")) {
    refuse("is damaged: its fortran_order is neither True nor False");
  }
  return {.type = type,
          .swapped = swapped,
          .fortran = fortran.starts_with("True"),
          .shape = parse_shape(value_of(dictionary, "shape")),
          .data = file.substr(start + length)};
}

template <class Stored, class Wide>
Wide load(const Header& header, std::size_t position) {
  std::array<char, sizeof(Stored)> bytes{};
  std::memcpy(bytes.data(), &header.data[position * sizeof(Stored)], sizeof(Stored));
  if (header.swapped) std::reverse(bytes.begin(), bytes.end());
  return static_cast<Wide>(std::bit_cast<Stored>(bytes));
}

/// In Fortran order the first axis is contiguous, and in C order the last. For each position on
/// the axes between them, that is one transpose, done in tiles that stay in the cache.
template <class Stored, class Wide>
void load_fortran(const Header& header, std::span<Wide> elements) {
  constexpr std::size_t kTile = 32;
  const Shape& shape = header.shape;
  const std::size_t first = shape.front();
  const std::size_t last = shape.back();
  const std::size_t between = elements.size() / (first * last);
  for (std::size_t c_middle = 0; c_middle < between; ++c_middle) {
    std::size_t fortran_middle = 0;
    for (std::size_t axis = shape.size() - 2, rest = c_middle; axis > 0; rest /= shape[axis--]) {
      fortran_middle = fortran_middle * shape[axis] + rest % shape[axis];
    }
    for (std::size_t tile = 0; tile < last; tile += kTile) {
      for (std::size_t i = 0; i < first; ++i) {
        for (std::size_t j = tile; j < std::min(tile + kTile, last); ++j) {
          elements[(i * between + c_middle) * last + j] =
              load<Stored, Wide>(header, (j * between + fortran_middle) * first + i);
        }
      }
    }
  }
}

template <class Stored, class Wide = Stored>
Array decode(const Header& header, const Shared<char>& file) {
  const std::size_t count = element_count(header.shape);
  if (count > header.data.size() / sizeof(Stored)) {
    refuse("is cut short: its header claims {} entries, but it holds {}", count,
           header.data.size() / sizeof(Stored));
  }
  const bool reordered = header.fortran && header.shape.size() > 1 && count > 0;
  if constexpr (std::is_same_v<Stored, Wide>) {
    const void* data = header.data.data();
    if (!reordered && !header.swapped && std::bit_cast<std::uintptr_t>(data) % alignof(Wide) == 0) {
      return {header.shape, Shared<Wide>({static_cast<const Wide*>(data), count}, file.owner())};
    }
  }
  const Buffer<Wide> elements(count);
  if (reordered) {
    load_fortran<Stored, Wide>(header, elements);
  } else {
    for (std::size_t at = 0; at < count; ++at) elements[at] = load<Stored, Wide>(header, at);
  }
  return {header.shape, elements.share()};
}

/// IEEE binary16, which std::bit_cast can make from bytes.
struct Half {
  std::uint16_t bits;
  explicit operator float() const { return Eigen::numext::bit_cast<Eigen::half>(bits); }
};

/// To NumPy any byte but 0 is true.
Array to_zero_and_one(Array bools) {
  const auto& bytes = std::get<Shared<std::uint8_t>>(bools.elements);
  if (std::accumulate(bytes.begin(), bytes.end(), std::uint8_t{0}, std::bit_or<std::uint8_t>()) <=
      1)
    return bools;
  const Buffer<std::uint8_t> plain(bytes.size());
  std::ranges::transform(bytes, plain.begin(), [](std::uint8_t byte) { return byte != 0; });
  return {bools.shape, plain.share()};
}

}  // namespace

Array parse_npy(const Shared<char>& bytes) {
  const Header header = parse_header(view_of(bytes));
  const std::string_view type = header.type;
  if (type == "f4") return decode<float>(header, bytes);
  if (type == "f8") return decode<double>(header, bytes);
  if (type == "f2") return decode<Half, float>(header, bytes);
  // As in NumPy, the long double of the machine that wrote it must be this machine's.
  if (type == fmt::format("f{}", sizeof(long double)))
    return decode<long double, double>(header, bytes);
  if (type == "b1" || type == "?") return to_zero_and_one(decode<std::uint8_t>(header, bytes));
  if (type == "u1") return decode<std::uint8_t>(header, bytes);
  if (type == "i1") return decode<std::int8_t, std::int32_t>(header, bytes);
  if (type == "i2") return decode<std::int16_t, std::int32_t>(header, bytes);
  if (type == "u2") return decode<std::uint16_t, std::int32_t>(header, bytes);
  if (type == "i4") return decode<std::int32_t>(header, bytes);
  if (type == "u4") return decode<std::uint32_t, std::int64_t>(header, bytes);
  if (type == "i8") return decode<std::int64_t>(header, bytes);
  if (type == "u8") return decode<std::uint64_t, double>(header, bytes);
  if (type[0] == 'O') refuse("holds pickled Python objects; save it with .astype(float)");
  if (type[0] == 'c') refuse("holds complex numbers; save their real parts or magnitudes");
  refuse("holds elements of type '{}'; save it as bool, integers or floats", excerpt(type));
}

std::string parse_npy_string(const Shared<char>& bytes) {
  // Dropping zero bytes turns ASCII in UTF-32, NumPy's other string type, into plain ASCII.
  std::string text(parse_header(view_of(bytes)).data);
  std::erase(text, '\0');
  return text;
}

std::string npy_header(const Array& array) {
  const auto type = []<class T>(const Shared<T>& /*elements*/) {
    const char kind = std::is_floating_point_v<T> ? 'f' : (std::is_signed_v<T> ? 'i' : 'u');
    return fmt::format("{}{}", kind, sizeof(T));
  };
  return npy_header(std::visit(type, array.elements), array.shape);
}

std::string npy_header(std::string_view type, const Shape& shape) {
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kPrefixBytes = kMagic.size() + 4;
  std::string sides;
  for (const std::int64_t side : shape) sides += fmt::format("{},", side);
  std::string dictionary = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({})}}",
                                       kNativeOrder, type, sides);
  dictionary.append(kAlignment - 1 - (kPrefixBytes + dictionary.size()) % kAlignment, ' ');
  dictionary += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dictionary.size()),
                                       static_cast<char>(dictionary.size() >> kByteBits)};
  return std::string(kMagic) + version_and_length + dictionary;
}

}  // namespace maskopt::io
