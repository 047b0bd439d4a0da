#include "collectives/names.hpp"

#include "collectives/visit_dtype.hpp"

namespace uvcoll {

std::string_view to_string(DType type) noexcept { return detail::name_of(type); }
std::string_view to_string(Op op) noexcept { return detail::name_of(op); }
std::string_view to_string(Mode mode) noexcept { return detail::name_of(mode); }
std::string_view to_string(Algorithm algorithm) noexcept { return detail::name_of(algorithm); }
std::string_view to_string(Transport transport) noexcept { return detail::name_of(transport); }
std::string_view to_string(Wait wait) noexcept { return detail::name_of(wait); }
std::string_view to_string(Order order) noexcept { return detail::name_of(order); }

std::size_t size_of(DType type) noexcept {
  return detail::visit_dtype(type, []<class T>() { return sizeof(T); });
}

}  // namespace uvcoll
