#ifndef BATON_SPEC_NAMES_H_
#define BATON_SPEC_NAMES_H_

#include <span>
#include <string>
#include <string_view>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/generated_enum_reflection.h"

namespace baton::spec {

// An enum value as users write it: DTYPE_BF16 is "bf16", and JOB_STATE_RUNNING is "running".
std::string EnumName(const google::protobuf::EnumDescriptor& type, int number);

template <typename Enum>
std::string EnumName(Enum value) {
  return EnumName(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// The candidate that `word` is most likely a misspelling of, or "" if none is close.
std::string NearestName(std::string_view word, std::span<const std::string> candidates);

}  // namespace baton::spec

#endif  // BATON_SPEC_NAMES_H_
