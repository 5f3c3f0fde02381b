#ifndef BATON_BASE_TOKEN_H_
#define BATON_BASE_TOKEN_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace baton {

// A token is a shared secret of 16 to 1,024 printable ASCII characters without spaces. No error
// quotes one.

inline constexpr char kTokenVariable[] = "BATON_TOKEN";
inline constexpr char kTokenFileVariable[] = "BATON_TOKEN_FILE";

// A call carries its token as the header "authorization: Bearer TOKEN".
inline constexpr char kTokenHeader[] = "authorization";
inline constexpr std::string_view kTokenScheme = "Bearer ";

// Both drop the white space around it.
absl::StatusOr<std::string> ParseToken(std::string_view text);
absl::StatusOr<std::string> ReadToken(const std::string& file);

// 256 bits from the kernel.
absl::StatusOr<std::string> RandomToken();

// Takes a time that depends only on the size of `secret`.
bool TokenMatches(std::string_view secret, std::string_view offered);

// The contents of a small file, such as a key. It may be a pipe. Any failure is InvalidArgument.
absl::StatusOr<std::string> ReadSecretFile(const std::string& file);

}  // namespace baton

#endif  // BATON_BASE_TOKEN_H_
