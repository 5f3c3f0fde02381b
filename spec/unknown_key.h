#ifndef BATON_SPEC_UNKNOWN_KEY_H_
#define BATON_SPEC_UNKNOWN_KEY_H_

#include <string>
#include <string_view>

#include "google/protobuf/descriptor.h"

namespace baton::spec {

struct KeyAdvice {
  std::string message;
  // The full key that was probably meant, or "".
  std::string meant;
};

// Explains a job file's `key`, which the message `type` at the full key `section` does not have.
KeyAdvice AdviseOnUnknownKey(const google::protobuf::Descriptor& type, std::string_view section,
                             std::string_view key);

// "section.name", or just the name at the top level.
std::string JoinKey(std::string_view section, std::string_view name);

}  // namespace baton::spec

#endif  // BATON_SPEC_UNKNOWN_KEY_H_
