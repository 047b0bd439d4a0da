#include "torch/global_ranks.hpp"

#include <c10/util/StringUtil.h>

#include <uvcoll/errors.hpp>

namespace uvcoll::python {

std::exception_ptr with_global_ranks(const std::exception_ptr& error, const GlobalRanks& ranks) {
  const auto text_of = [&](const Error& known) {
    return c10::str(known.what(), "\nThese are ranks of a process group, whose global ranks are ",
                    c10::Join(", ", ranks), ".");
  };
  try {
    std::rethrow_exception(error);
  } catch (const PeerError& lost) {
    const auto rank = static_cast<int>(ranks.at(static_cast<std::size_t>(lost.rank())));
    return std::make_exception_ptr(
        PeerError(rank, c10::str(text_of(lost), " This is about global rank ", rank, ".")));
  } catch (const MismatchError& mismatch) {
    return std::make_exception_ptr(MismatchError(text_of(mismatch)));
  } catch (const TimeoutError& timeout) {
    return std::make_exception_ptr(TimeoutError(text_of(timeout)));
  } catch (...) {
    return error;
  }
}

}  // namespace uvcoll::python
