#include "cli/clients/job_changes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "cli/output.h"
#include "spec/fields.h"
#include "spec/job_file.h"
#include "spec/names.h"
#include "spec/resolve.h"

namespace baton::cli {
namespace {

using google::protobuf::FieldDescriptor;

constexpr std::string_view kDerivedKeys[] = {"optimizer.min_learning_rate", "optimizer.decay_steps",
                                             "parallelism.chunks", "parallelism.bucket_size"};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Splits at the commas that are outside brackets.
std::vector<std::string_view> Items(std::string_view text) {
  std::vector<std::string_view> items;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && !in_brackets)) {
      items.push_back(absl::StripAsciiWhitespace(text.substr(start, i - start)));
      start = i + 1;
    } else if (text[i] == '[' || text[i] == ']') {
      in_brackets = text[i] == '[';
    }
  }
  return items;
}

template <typename Integer>
absl::StatusOr<std::string> WholeNumber(std::string_view text) {
  if (Integer number = 0; absl::SimpleAtoi(text, &number)) return absl::StrCat(number);
  return Invalid("a whole number");
}

absl::StatusOr<std::string> NumberList(std::string_view text) {
  absl::Status wrong = Invalid("a list such as [3,1]");
  if (!absl::ConsumePrefix(&text, "[") || !absl::ConsumeSuffix(&text, "]")) return wrong;
  std::vector<std::string> numbers;
  for (const std::string_view item : absl::StrSplit(text, ',')) {
    absl::StatusOr<std::string> number = WholeNumber<int32_t>(item);
    if (!number.ok()) return wrong;
    numbers.push_back(*std::move(number));
  }
  return absl::StrCat("[", absl::StrJoin(numbers, ","), "]");
}

// `text` as spec::SetValue takes it. An error says what was expected.
absl::StatusOr<std::string> LayoutValue(const FieldDescriptor& field, std::string_view text) {
  if (text.empty()) return "";
  if (field.is_repeated()) return NumberList(text);
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_INT32) return WholeNumber<int32_t>(text);
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_INT64) return WholeNumber<int64_t>(text);
  std::vector<std::string> choices = {"true", "false"};
  if (const google::protobuf::EnumDescriptor* type = field.enum_type()) {
    choices.clear();
    for (int i = 1; i < type->value_count(); ++i) {
      choices.push_back(spec::EnumName(*type, type->value(i)->number()));
    }
  }
  std::string word = absl::AsciiStrToLower(text);
  if (std::ranges::find(choices, word) != choices.end()) return word;
  return Invalid("one of ", absl::StrJoin(choices, ", "));
}

absl::Status UnknownLayoutKey(std::string_view key) {
  const google::protobuf::Descriptor& type = *v1::Parallelism::descriptor();
  std::vector<std::string> keys;
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->name() != "automatic") keys.emplace_back(type.field(i)->name());
  }
  const std::string nearest = spec::NearestName(key, keys);
  return Invalid("--layout: unknown key `", key, "`; ",
                 nearest.empty() ? absl::StrCat("the keys are ", absl::StrJoin(keys, ", "))
                                 : absl::StrCat("did you mean `", nearest, "`?"));
}

absl::Status ApplyLayout(std::string_view text, v1::JobSpec& job) {
  if (text == "auto" || job.parallelism().automatic()) job.clear_parallelism();
  if (text == "auto") {
    job.mutable_parallelism()->set_automatic(true);
    return absl::OkStatus();
  }
  for (const std::string_view item : Items(text)) {
    if (item.find('=') == std::string_view::npos) {
      return Invalid("--layout: `", item, "` is not KEY=VALUE, as in data=2,expert=2");
    }
    const std::pair<std::string_view, std::string_view> pair =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    const auto& [key, given] = pair;
    const FieldDescriptor* field = v1::Parallelism::descriptor()->FindFieldByName(key);
    if (field == nullptr || key == "automatic") return UnknownLayoutKey(key);
    const absl::StatusOr<std::string> value = LayoutValue(*field, given);
    if (!value.ok()) {
      return Invalid("--layout: ", key, " must be ", value.status().message(), ", not `", given,
                     "`");
    }
    spec::SetValue(job, absl::StrCat("parallelism.", key), *value);
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Weight(std::string_view text) {
  if (double weight = 0; absl::SimpleAtod(text, &weight)) return weight;
  return Invalid("--blend: `", text,
                 "` is not a weight; write 3,1 to weigh the present sources, or a.txt=3,b.txt=1 to "
                 "name new ones");
}

absl::Status Reweigh(const std::vector<std::string_view>& weights, v1::Data& data) {
  for (int i = 0; i < std::ssize(weights); ++i) {
    ASSIGN_OR_RETURN(const double weight, Weight(weights[i]));
    if (i < data.sources_size()) data.mutable_sources(i)->set_weight(weight);
  }
  if (std::ssize(weights) == data.sources_size()) return absl::OkStatus();
  return Invalid("--blend: gives ", Plural(std::ssize(weights), "weight"), ", but the job has ",
                 Plural(data.sources_size(), "source"));
}

absl::Status ApplyBlend(std::string_view text, v1::Data& data) {
  const std::vector<std::string_view> items = Items(text);
  if (text.find('=') == std::string_view::npos) return Reweigh(items, data);
  const auto before = data.sources();
  data.clear_sources();
  for (const std::string_view item : items) {
    const size_t equals = item.rfind('=');
    if (equals == std::string_view::npos || equals == 0) {
      return Invalid("--blend: `", item, "` is not PATH=WEIGHT");
    }
    ASSIGN_OR_RETURN(const double weight, Weight(item.substr(equals + 1)));
    const absl::StatusOr<std::string> path = spec::AbsolutePath(item.substr(0, equals));
    if (!path.ok()) return WithContext(path.status(), "--blend");
    v1::DataSource& source = *data.add_sources();
    // A source that stays keeps its name and its text_key.
    const auto known = std::ranges::find(before, *path, &v1::DataSource::path);
    if (known != before.end()) source = *known;
    source.set_path(*path);
    source.set_weight(weight);
  }
  return absl::OkStatus();
}

}  // namespace

v1::JobSpec WithoutDerivedDefaults(v1::JobSpec resolved) {
  for (const std::string_view key : kDerivedKeys) {
    const std::optional<std::string> value = spec::ValueText(resolved, key);
    if (!value) continue;
    v1::JobSpec without = resolved;
    spec::SetValue(without, key, "");
    const absl::StatusOr<v1::JobSpec> derived = spec::Resolve(without);
    if (derived.ok() && spec::ValueText(*derived, key) == value) resolved = std::move(without);
  }
  return resolved;
}

absl::Status ApplyChanges(const JobChanges& changes, v1::JobSpec& job) {
  if (changes.steps) job.mutable_training()->set_steps(*changes.steps);
  if (changes.learning_rate) job.mutable_optimizer()->set_learning_rate(*changes.learning_rate);
  if (!changes.layout.empty()) RETURN_IF_ERROR(ApplyLayout(changes.layout, job));
  if (!changes.blend.empty()) RETURN_IF_ERROR(ApplyBlend(changes.blend, *job.mutable_data()));
  return absl::OkStatus();
}

absl::StatusOr<StepRange> ParseStepRange(std::string_view text) {
  const std::vector<std::string_view> ends = absl::StrSplit(text, absl::MaxSplits('-', 1));
  StepRange range = {};
  if (absl::SimpleAtoi(ends.front(), &range.first) && absl::SimpleAtoi(ends.back(), &range.last) &&
      1 <= range.first && range.first <= range.last) {
    return range;
  }
  return Invalid("--skip: `", text, "` is not a step or a range of steps, such as 120-135");
}

}  // namespace baton::cli
