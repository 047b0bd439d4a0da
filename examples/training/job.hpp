// What the user asked to train on, and the batches cut from it.

#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <system_error>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "../arguments.hpp"
#include "model.hpp"

namespace training {

inline std::string read_text(const std::string& path) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) throw std::runtime_error(path + " is not a regular file");
  if (error) throw std::system_error(error, "cannot read " + path);
  if (size == 0) throw std::runtime_error(path + " is empty");
  if (size <= context_bytes) {
    throw std::runtime_error(path + " is too short: one sample takes " +
                             std::to_string(context_bytes + 1) + " bytes, and it has " +
                             std::to_string(size));
  }
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  }
  return text;
}

struct Job {
  int steps = 100;
  int batch_size = 64;  // Over all ranks.
  int width = 256;
  std::string text;
  std::vector<Layer> layers;

  /// `flags` are those that the program has besides the job's.
  Job(int argc, char** argv, std::vector<examples::Flag> flags) {
    flags.push_back({"--steps", &steps, 1, 1'000'000});
    flags.push_back({"--batch", &batch_size, 1, 65'536});
    flags.push_back({"--width", &width, 1, 4'096});
    text = read_text(examples::parse_arguments(argc, argv, "TEXT_FILE", flags));
    layers = make_layers(static_cast<std::size_t>(width));
  }

  [[nodiscard]] std::size_t weight_count() const {
    std::size_t count = 0;
    for (const Layer& layer : layers) count += layer.size();
    return count;
  }

  /// The whole batch depends only on the step, so any number of ranks train on the same samples.
  [[nodiscard]] Batch batch(int step, const uvcoll::Comm& comm) const {
    Batch batch;
    batch.whole_size = static_cast<std::size_t>(batch_size);
    const uvcoll::Bounds share = comm.chunk(batch.whole_size);
    std::mt19937_64 random(static_cast<unsigned>(step));
    random.discard(share.begin);
    for (std::size_t sample = share.begin; sample != share.end; ++sample) {
      const char* const context = &text[random() % (text.size() - context_bytes)];
      batch.contexts.insert(batch.contexts.end(), context, context + context_bytes);
      batch.targets.push_back(static_cast<unsigned char>(context[context_bytes]));
    }
    return batch;
  }
};

/// Training may well take longer than the minute that `spawn` allows by default.
inline uvcoll::Options training_options() {
  uvcoll::Options options = uvcoll::Options::from_env();
  options.run_timeout = {};
  return options;
}

}  // namespace training
