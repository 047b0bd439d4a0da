#include "transport/tcp/secret.hpp"

#include <sodium.h>

#include <cstdint>
#include <cstring>
#include <uvcoll/errors.hpp>

#include "base/process_hooks.hpp"

namespace uvcoll::detail {
namespace {

static_assert(sizeof(Secret) == crypto_auth_KEYBYTES);
static_assert(sizeof(Secret) == crypto_auth_BYTES);

void start_sodium() {
  const ForkLock lock;  // It takes a mutex of its own.
  if (::sodium_init() < 0) throw Error("could not start libsodium");
}

const unsigned char* data_of(Bytes bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

Secret Secret::random() {
  start_sodium();
  Secret secret;
  ::randombytes_buf(secret.bits.data(), secret.bits.size());
  return secret;
}

Secret Secret::hash_of(std::initializer_list<Bytes> parts) {
  start_sodium();
  crypto_generichash_state state;
  ::crypto_generichash_init(&state, nullptr, 0, sizeof(Secret));
  for (const Bytes part : parts) {
    const std::uint64_t size = part.size();  // So that no two lists of parts run together alike.
    ::crypto_generichash_update(&state, data_of(bytes_of(size)), sizeof(size));
    ::crypto_generichash_update(&state, data_of(part), size);
  }
  Secret hash;
  ::crypto_generichash_final(&state, hash.bits.data(), hash.bits.size());
  return hash;
}

std::optional<Secret> Secret::from_hex(std::string_view text) {
  Secret secret;
  const bool valid = text.size() == 2 * sizeof(Secret) &&
                     ::sodium_hex2bin(secret.bits.data(), secret.bits.size(), text.data(),
                                      text.size(), nullptr, nullptr, nullptr) == 0;
  return valid ? std::optional(secret) : std::nullopt;
}

std::string Secret::hex() const {
  std::array<char, (2 * sizeof(Secret)) + 1> text{};
  return ::sodium_bin2hex(text.data(), text.size(), bits.data(), bits.size());
}

std::uint64_t Secret::first_bits() const {
  std::uint64_t first = 0;
  std::memcpy(&first, bits.data(), sizeof(first));
  return first;
}

Secret Secret::sign(Bytes message) const {
  start_sodium();
  Secret proof;
  ::crypto_auth(proof.bits.data(), data_of(message), message.size(), bits.data());
  return proof;
}

bool Secret::matches(const Secret& other) const {
  return ::sodium_memcmp(bits.data(), other.bits.data(), bits.size()) == 0;
}

}  // namespace uvcoll::detail
