#include "base/token.h"

#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton {
namespace {

constexpr size_t kShortestToken = 16;
constexpr size_t kLongestToken = 1024;
// Room for a system's bundle of authorities.
constexpr size_t kLargestFile = 1 << 20;

}  // namespace

absl::StatusOr<std::string> ParseToken(std::string_view text) {
  const std::string_view token = absl::StripAsciiWhitespace(text);
  if (token.size() >= kShortestToken && token.size() <= kLongestToken &&
      std::ranges::all_of(token, absl::ascii_isgraph)) {
    return std::string(token);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("a token is one word of ", kShortestToken, " to ", kLongestToken,
                   " printable ASCII characters; make one with `openssl rand -hex 32`"));
}

absl::StatusOr<std::string> ReadToken(const std::string& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(file));
  absl::StatusOr<std::string> token = ParseToken(text);
  if (!token.ok()) return WithContext(token.status(), file);
  return token;
}

absl::StatusOr<std::string> RandomToken() {
  char bytes[32];
  if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) {
    return absl::ErrnoToStatus(errno, "cannot make a random token");
  }
  return absl::BytesToHexString({bytes, sizeof bytes});
}

bool TokenMatches(std::string_view secret, std::string_view offered) {
  // Volatile, or the compiler could stop at the first difference.
  volatile size_t difference = secret.size() ^ offered.size();
  std::string padded(offered.substr(0, kLongestToken));
  padded.resize(std::max(kLongestToken, secret.size()));
  for (size_t i = 0; i < secret.size(); ++i) {
    difference = difference | static_cast<unsigned char>(secret[i] ^ padded[i]);
  }
  return difference == 0;
}

absl::StatusOr<std::string> ReadSecretFile(const std::string& file) {
  const auto refuse = [&](const char* reason) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read ", file, ": ", reason));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(file.c_str(), "re"), std::fclose);
  if (stream == nullptr) return refuse(std::strerror(errno));
  std::string contents;
  char block[4096];
  while (std::feof(stream.get()) == 0) {
    contents.append(block, std::fread(block, 1, sizeof block, stream.get()));
    if (std::ferror(stream.get()) != 0) return refuse(std::strerror(errno));
    if (contents.size() > kLargestFile) return refuse("it is larger than 1 MiB");
  }
  return contents;
}

}  // namespace baton
