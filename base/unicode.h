#ifndef BATON_BASE_UNICODE_H_
#define BATON_BASE_UNICODE_H_

#include <array>
#include <string>

namespace baton {

inline void AppendUtf8(char32_t code, std::string& text) {
  constexpr std::array<unsigned, 4> kLead = {0x00, 0xC0, 0xE0, 0xF0};
  const int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(kLead[following] | (code >> (6 * following)));
  for (int i = following - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
  }
}

// Whether two units of UTF-16 are the halves of one character.
inline bool IsSurrogatePair(char32_t high, char32_t low) {
  return high >> 10 == 0x36 && low >> 10 == 0x37;
}

inline char32_t JoinSurrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
}

}  // namespace baton

#endif  // BATON_BASE_UNICODE_H_
