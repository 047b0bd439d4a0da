#pragma once

#include <cstdint>
#include <uvcoll/types.hpp>

namespace uvcoll::detail {

/// Calls `visit.template operator()<T>()` with the `T` that `type` names.
template <class Visit>
decltype(auto) visit_dtype(DType type, Visit&& visit) {
  switch (type) {
    case DType::float32: return visit.template operator()<float>();
    case DType::float64: return visit.template operator()<double>();
    case DType::float16: return visit.template operator()<float16>();
    case DType::bfloat16: return visit.template operator()<bfloat16>();
    case DType::int8: return visit.template operator()<std::int8_t>();
    case DType::int16: return visit.template operator()<std::int16_t>();
    case DType::int32: return visit.template operator()<std::int32_t>();
    case DType::int64: return visit.template operator()<std::int64_t>();
    case DType::uint16: return visit.template operator()<std::uint16_t>();
    case DType::uint32: return visit.template operator()<std::uint32_t>();
    case DType::uint64: return visit.template operator()<std::uint64_t>();
    case DType::uint8: break;
  }
  return visit.template operator()<std::uint8_t>();
}

}  // namespace uvcoll::detail
