#pragma once

#include <cstddef>
#include <memory>
#include <uvcoll/detail/call.hpp>
#include <vector>

namespace uvcoll::python {

/// The result of an owning call. It makes room on any thread, so with no help from Python.
struct ReceivedArray final : detail::Storage {
  void* allocate(const detail::Extent& extent) override {
    element = extent.element;
    shape.assign(extent.shape.begin(), extent.shape.end());
    parts.assign(extent.parts.begin(), extent.parts.end());
    data.reset(new std::byte[extent.count * element.bytes]);
    return data.get();
  }

  detail::Element element;
  std::vector<std::size_t> shape;
  std::vector<std::size_t> parts;  // The count from each rank, if the call has several senders.
  std::shared_ptr<std::byte[]> data;
};

}  // namespace uvcoll::python
