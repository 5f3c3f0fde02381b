#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/unknown_field_set.h"
#include "spec/limits.h"
#include "spec/rules.h"

namespace baton::spec {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

class SizeCheck {
 public:
  explicit SizeCheck(Problems& problems) : problems_(problems) {}

  size_t text_bytes() const { return text_bytes_; }

  void CheckSection(Message& message, const std::string& section) {
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
      problems_.ErrorAt(0, section,
                        absl::StrCat("field number ", unknown.field(0).number(),
                                     " is not known to this release; use a newer Baton"));
      reflection.MutableUnknownFields(&message)->Clear();
    }
    std::vector<const FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      CheckField(message, *field, absl::StrCat(section, section.empty() ? "" : ".", field->name()));
    }
  }

 private:
  void CheckField(Message& message, const FieldDescriptor& field, const std::string& key) {
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    const auto refuse = [&](const std::string& why) {
      if (problems_.Sound({key})) problems_.Error(key, why);
      reflection.ClearField(&message, &field);
    };
    if (field.is_repeated()) {
      const int items = reflection.FieldSize(message, &field);
      if (static_cast<size_t>(items) > kLongestList) {
        return refuse(absl::StrCat("has ", items, " items; the limit is ", kLongestList));
      }
      for (int i = 0; i < items && field.message_type() != nullptr; ++i) {
        CheckSection(*reflection.MutableRepeatedMessage(&message, &field, i),
                     absl::StrCat(key, "[", i, "]"));
      }
    } else if (field.message_type() != nullptr) {
      CheckSection(*reflection.MutableMessage(&message, &field), key);
    } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      const std::string text = reflection.GetString(message, &field);
      if (text.size() > kLongestText) {
        return refuse(absl::StrCat("is ", text.size(), " bytes long; the limit is ", kLongestText));
      }
      // The system would see a shorter path than the checks did.
      if (absl::StrContains(text, '\0')) return refuse("holds a NUL character");
      text_bytes_ += text.size();
    }
  }

  Problems& problems_;
  size_t text_bytes_ = 0;
};

}  // namespace

void CheckSizes(v1::JobSpec& job, Problems& problems) {
  SizeCheck check(problems);
  check.CheckSection(job, "");
  if (check.text_bytes() <= kMostBytes) return;
  // Only the two lists can hold so much.
  size_t held_out_bytes = 0;
  for (const v1::DataSource& source : job.data().validation_sources())
    held_out_bytes += source.ByteSizeLong();
  const bool held_out = 2 * held_out_bytes > job.data().ByteSizeLong();
  problems.Error(held_out ? "data.validation_sources" : "data.sources",
                 absl::StrCat("the job's paths take more than ", kMostBytes >> 20,
                              " MiB; name many files with one glob"));
  problems.Doubt("data.sources");
  job.mutable_data()->clear_sources();
  job.mutable_data()->clear_validation_sources();
}

}  // namespace baton::spec
