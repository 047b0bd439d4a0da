#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace uvcoll::detail {

template <class... Names>
constexpr auto name_list(Names... names) {
  return std::array<std::string_view, sizeof...(Names)>{names...};
}

/// The name of each value, in the enumeration's order. Specialise it.
template <class Enum>
inline constexpr auto names = name_list();

template <class Enum>
constexpr bool is_named(Enum value) {
  return static_cast<std::size_t>(value) < names<Enum>.size();
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return is_named(value) ? names<Enum>[static_cast<std::size_t>(value)] : "unknown";
}

}  // namespace uvcoll::detail
