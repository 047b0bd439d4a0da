#include "transport/tcp/secret.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <cstring>

#include "base/descriptor.hpp"

// Neither of these starts OpenSSL, which takes a millisecond that a job on one host need not spend.

namespace uvcoll::detail {

static_assert(sizeof(Secret) == SHA256_DIGEST_LENGTH);

Secret Secret::random() {
  Secret secret;
  if (::getentropy(secret.bits.data(), secret.bits.size()) != 0) throw_errno("get random bytes");
  return secret;
}

Secret Secret::hash_of(std::initializer_list<Bytes> parts) {
  SHA256_CTX state;
  ::SHA256_Init(&state);
  for (const Bytes part : parts) {
    const std::uint64_t size = part.size();  // So that no two lists of parts run together alike.
    ::SHA256_Update(&state, &size, sizeof(size));
    ::SHA256_Update(&state, part.data(), size);
  }
  Secret hash;
  ::SHA256_Final(hash.bits.data(), &state);
  return hash;
}

std::string Secret::hex() const { return fmt::format("{:02x}", fmt::join(bits, "")); }

std::uint64_t Secret::first_bits() const {
  std::uint64_t first = 0;
  std::memcpy(&first, bits.data(), sizeof(first));
  return first;
}

}  // namespace uvcoll::detail
