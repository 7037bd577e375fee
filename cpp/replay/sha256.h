// SHA-256, since a replay may depend on nothing but the standard library.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace parity::replay {

// A replay is often built without optimization, and a model's weights are large.
#ifndef __clang__
__attribute__((optimize("O2")))
#endif
inline void hash_blocks(uint32_t* state, const char* bytes, size_t blocks) {
  static constexpr uint32_t kRounds[64] = {
      0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
      0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
      0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
      0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
      0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
      0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
      0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
      0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
#define PARITY_TURNED(word, bits) ((word) >> (bits) | (word) << (32 - (bits)))
  for (auto* at = reinterpret_cast<const unsigned char*>(bytes); blocks; --blocks) {
    uint32_t words[64];
    for (int n = 0; n < 16; ++n, at += 4) words[n] = uint32_t{at[0]} << 24 | at[1] << 16 | at[2] << 8 | at[3];
    for (int n = 16; n < 64; ++n) {
      const uint32_t x = words[n - 15], y = words[n - 2];
      words[n] = words[n - 16] + (PARITY_TURNED(x, 7) ^ PARITY_TURNED(x, 18) ^ x >> 3) + words[n - 7] +
                 (PARITY_TURNED(y, 17) ^ PARITY_TURNED(y, 19) ^ y >> 10);
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int n = 0; n < 64; ++n) {
      const uint32_t first = h + (PARITY_TURNED(e, 6) ^ PARITY_TURNED(e, 11) ^ PARITY_TURNED(e, 25)) +
                             ((e & f) ^ (~e & g)) + kRounds[n] + words[n];
      const uint32_t second = (PARITY_TURNED(a, 2) ^ PARITY_TURNED(a, 13) ^ PARITY_TURNED(a, 22)) +
                              ((a & b) ^ (a & c) ^ (b & c));
      h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
  }
#undef PARITY_TURNED
}

// The hash of `head` followed by `body`, in hexadecimal. `head` is shorter than a block.
inline std::string sha256(std::string head, std::string_view body) {
  constexpr size_t kBlock = 64;
  uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                       0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  const uint64_t bits = 8 * (head.size() + body.size());
  if (const size_t missing = kBlock - head.size(); body.size() >= missing) {
    hash_blocks(state, head.append(body.substr(0, missing)).data(), 1);
    body.remove_prefix(missing);
    hash_blocks(state, body.data(), body.size() / kBlock);
    body.remove_prefix(body.size() / kBlock * kBlock);
    head.clear();
  }
  std::string tail = head.append(body) + '\x80';
  while (tail.size() % kBlock != kBlock - sizeof(bits)) tail += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) tail += static_cast<char>(bits >> shift);
  hash_blocks(state, tail.data(), tail.size() / kBlock);

  std::string digits;
  for (const uint32_t word : state) {
    for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
  }
  return digits;
}

}  // namespace parity::replay
