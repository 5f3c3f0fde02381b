#include "controller/spec_change.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "preflight/resume.h"
#include "spec/fields.h"
#include "spec/gpu_options.h"
#include "spec/resolve.h"

namespace baton::controller {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr char kSources[] = "data.sources";

// Adds the single values below `message`, which lies at `prefix` in `job`.
void AddValues(const v1::JobSpec& job, const google::protobuf::Message& message,
               const std::string& prefix, Settings& settings) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->is_repeated()) continue;
    const std::string key = absl::StrCat(prefix, field->name());
    if (field->message_type() != nullptr) {
      AddValues(job, message.GetReflection()->GetMessage(message, field), key + ".", settings);
    } else {
      settings[key] = spec::ValueText(job, key).value_or("none");
    }
  }
}

// By key, as a job file would write them.
Settings SettingsOf(const v1::JobSpec& job) {
  Settings settings;
  AddValues(job, job, "", settings);
  const auto add_source = [](std::string* out, const v1::DataSource& source) {
    absl::StrAppend(out, source.path(), " x ", spec::NumberText(source.weight()));
    if (source.has_text_key()) absl::StrAppend(out, " (key ", source.text_key(), ")");
  };
  settings[kSources] =
      absl::StrCat("[", absl::StrJoin(job.data().sources(), ", ", add_source), "]");
  // Apart from the above, since other names make no new blend.
  const auto add_name = [](std::string* out, const v1::DataSource& source) {
    absl::StrAppend(out, source.has_name() ? source.name() : "none");
  };
  if (std::ranges::any_of(job.data().sources(), &v1::DataSource::has_name)) {
    settings["data.sources[].name"] =
        absl::StrCat("[", absl::StrJoin(job.data().sources(), ", ", add_name), "]");
  }
  const auto add_held_out = [](std::string* out, const v1::DataSource& source) {
    absl::StrAppend(out, source.name(), " = ", source.path());
    if (source.has_text_key()) absl::StrAppend(out, " (key ", source.text_key(), ")");
  };
  settings["data.validation_sources"] =
      absl::StrCat("[", absl::StrJoin(job.data().validation_sources(), ", ", add_held_out), "]");
  settings["data.split"] = absl::StrCat("[", absl::StrJoin(job.data().split(), ", "), "]");
  settings["parallelism.stage_layers"] =
      absl::StrCat("[", absl::StrJoin(job.parallelism().stage_layers(), ", "), "]");
  return settings;
}

std::vector<std::string> Differences(const v1::JobSpec& from, const v1::JobSpec& to) {
  Settings before = SettingsOf(from);
  Settings after = SettingsOf(to);
  for (const auto& [key, value] : before) after.try_emplace(key, "none");
  std::vector<std::string> differences;
  for (const auto& [key, value] : after) {
    const std::string& old = before.try_emplace(key, "none").first->second;
    if (old == value) continue;
    // The text becomes a notice, and every status carries the notices.
    constexpr size_t kLongestShown = 2000;
    differences.push_back(old.size() + value.size() > kLongestShown
                              ? absl::StrCat(key, ": changed")
                              : absl::StrCat(key, ": ", old, " -> ", value));
  }
  return differences;
}

// The spec as its owner last gave it, but for the device.
v1::JobSpec PresentSpec(const v1::JobRecord& record) {
  if (record.has_next_spec()) return record.next_spec();
  v1::JobSpec spec = record.job().spec();
  if (record.automatic_layout()) {
    spec.clear_parallelism();
    spec.mutable_parallelism()->set_automatic(true);
  }
  return spec;
}

std::vector<std::string> Refusals(const v1::JobRecord& record, const v1::JobSpec& present,
                                  const AdmittedJob& wanted) {
  std::vector<std::string> refusals;
  const auto keep = [&](std::string_view key, const std::string& is, const std::string& was) {
    if (is != was) refusals.push_back(absl::StrCat(key, ": is ", is, ", but the job has ", was));
  };
  keep("name", wanted.spec.name(), present.name());
  keep("checkpoint.directory", wanted.checkpoint_directory, record.checkpoint_directory());
  // Without one, every source is a token file, and naming one changes no sample.
  if (present.data().has_tokenizer()) {
    keep("data.tokenizer", wanted.spec.data().tokenizer(), present.data().tokenizer());
  }

  v1::CheckpointManifest checkpoint;
  *checkpoint.mutable_job() = present;
  const v1::Job& job = record.job();
  checkpoint.set_step(record.has_rollback()  ? record.rollback().step()
                      : record.has_attempt() ? job.step()
                                             : job.last_checkpoint().step());
  for (const auto& [key, message] :
       preflight::ResumeDifferences(wanted.spec, nullptr, checkpoint)) {
    if (key != kSources) refusals.push_back(absl::StrCat(key, ": ", message));
  }
  return refusals;
}

}  // namespace

absl::StatusOr<SpecChange> ChangeSpec(const v1::JobRecord& record, AdmittedJob wanted) {
  const v1::JobSpec present = PresentSpec(record);
  const std::vector<std::string> refusals = Refusals(record, present, wanted);
  if (!refusals.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "job ", present.name(), " cannot go on with these changes; submit a new job instead:\n",
        absl::StrJoin(refusals, "\n")));
  }
  v1::JobSpec& spec = wanted.spec;
  // A client that edits the job's spec finds the chosen layout there, in place of `auto`.
  if (present.parallelism().automatic() &&
      spec.parallelism().SerializeAsString() ==
          record.job().spec().parallelism().SerializeAsString()) {
    *spec.mutable_parallelism() = present.parallelism();
  }
  // What the first launch fixed stays, unless the new spec says otherwise.
  if (spec.device() == v1::DEVICE_AUTO && record.job().attempt() > 0) {
    spec.set_device(present.device());
  }
  if (spec.device() != v1::DEVICE_AUTO && record.job().attempt() > 0) {
    spec = spec::OnDevice(spec, spec.device());
  }
  if (spec.device() == v1::DEVICE_CPU) {
    spec::Problems problems;
    spec::RefuseGpuOptions(spec, problems);
    RETURN_IF_ERROR(problems.ToStatus());
  }
  // It stays set, since the latest checkpoint may still have an earlier blend.
  if (present.checkpoint().allow_new_blend()) spec.mutable_checkpoint()->set_allow_new_blend(true);
  std::vector<std::string> differences = Differences(present, spec);
  if (SettingsOf(present)[kSources] != SettingsOf(spec)[kSources]) {
    spec.mutable_checkpoint()->set_allow_new_blend(true);
  }
  return SpecChange{std::move(spec), std::move(differences)};
}

}  // namespace baton::controller
