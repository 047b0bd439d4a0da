#pragma once

// The ends of real links: besides moving bytes, they let a loop sleep until they can.

#include <memory>
#include <vector>

#include "base/byte_stream.hpp"
#include "base/descriptor.hpp"

namespace uvcoll::detail {

class LinkWriter : public StreamWriter {
 public:
  /// Arranges for a wake-up once `what` has come. The caller must look once more before sleeping.
  virtual void arm(WaitFor what, Interests& interests) = 0;

  /// Makes sure that the reader never sees lent memory from now on. Nothing may be written after.
  virtual void take_back_loans() {}
};

class LinkReader : public StreamReader {
 public:
  /// Arranges for a wake-up once there is data. The caller must look once more before sleeping.
  virtual void arm(Interests& interests) = 0;

  /// A guess; false if there is no telling.
  [[nodiscard]] virtual bool is_written_from_another_core() const { return false; }
};

/// A new link: the writer's end, and what the reader needs to make its own.
struct NewLink {
  std::unique_ptr<LinkWriter> writer;
  std::vector<SharedDescriptor> for_reader;
};

}  // namespace uvcoll::detail
