#include "launch/rank_report.hpp"

#include <cxxabi.h>

#include <cstdint>
#include <tuple>

#include "base/bytes.hpp"

namespace uvcoll::detail {
namespace {

enum class Contents : std::uint64_t { result = 1, thrown };  // NOLINT(performance-enum-size)

/// It comes last, so that its presence shows that the rest is whole.
struct Trailer {
  std::uint64_t bytes;
  Contents contents;
};

using ThrownFields = std::tuple<std::string, std::string, StackTrace>;

void report(const Descriptor& pipe, const Encoded& body, Contents contents) {
  const Trailer trailer{body.size(), contents};
  if (!write_all(pipe.get(), body) || !write_all(pipe.get(), bytes_of(trailer)))
    throw_errno("write");
}

bool holds(const Encoded& report, Contents contents) {
  if (report.size() < sizeof(Trailer)) return false;
  const std::size_t body_bytes = report.size() - sizeof(Trailer);
  const auto trailer = load<Trailer>(report.data() + body_bytes);
  return trailer.bytes == body_bytes && trailer.contents == contents;
}

}  // namespace

Thrown Thrown::current(StackTrace trace) {
  const std::type_info* type = abi::__cxa_current_exception_type();
  if (type == nullptr) return {"a foreign exception", "", {}};
  std::string what;
  try {
    throw;
  } catch (const Thrown& described) {
    return described;
  } catch (const std::exception& error) {
    what = error.what();
  } catch (const std::string& text) {
    what = text;
  } catch (const char* text) {
    what = text != nullptr ? text : "";
  } catch (...) {  // NOLINT(bugprone-empty-catch): its type is all that can be told.
  }
  return {demangle(type->name()), what, std::move(trace)};
}

void report_result(const Descriptor& pipe, const Encoded& result) {
  report(pipe, result, Contents::result);
}

void report_thrown(const Descriptor& pipe, const Thrown& thrown) {
  Encoded body;
  encode(body, ThrownFields(thrown.type, thrown.what, thrown.trace));
  report(pipe, body, Contents::thrown);
}

bool holds_result(const Encoded& report) { return holds(report, Contents::result); }

Encoded result_in(Encoded report) {
  report.erase(report.end() - sizeof(Trailer), report.end());
  return report;
}

std::optional<Thrown> thrown_in(const Encoded& report) {
  if (!holds(report, Contents::thrown)) return std::nullopt;
  Reader in(report);
  auto [type, what, trace] = decode<ThrownFields>(in);
  return Thrown{std::move(type), std::move(what), std::move(trace)};
}

}  // namespace uvcoll::detail
