#include "checkpoint/hugging_face.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "checkpoint/hugging_face_folder.h"
#include "checkpoint/hugging_face_names.h"
#include "checkpoint/safetensors.h"

namespace baton::checkpoint {
namespace {

// Leaves each tensor under its main name only, and takes out those that nothing reads.
absl::Status RemoveCopies(const std::string& folder, const v1::Model& model, TensorsByName& tensors,
                          FileSystem& files) {
  std::erase_if(tensors, [](const auto& entry) {
    return IsLeftOver(entry.first) || std::ranges::count(entry.second.tensor.shape, 0) > 0;
  });
  for (const HuggingFaceCopy& copy : HuggingFaceCopies(model)) {
    const auto stored = tensors.extract(copy.name);
    if (stored.empty()) continue;
    const auto [original, added] = tensors.emplace(copy.original, stored.mapped());
    if (added) continue;
    ASSIGN_OR_RETURN(const bool equal, HaveEqualValues(original->second, stored.mapped(), files));
    if (equal) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        folder, ": the model has one tensor for both, but ", copy.name, " differs from ",
        original->second.tensor.name,
        copy.name == kHuggingFaceOutput ? "; set tie_word_embeddings to false in config.json"
                                        : ""));
  }
  return absl::OkStatus();
}

// Such as "missing: a; b; c; and 4 more".
void Summarize(std::string_view heading, const std::vector<std::string>& items,
               std::vector<std::string>& lines) {
  constexpr size_t kShown = 3;
  if (items.empty()) return;
  lines.push_back(absl::StrCat(
      heading, ": ", absl::StrJoin(absl::MakeConstSpan(items).subspan(0, kShown), "; "),
      items.size() > kShown ? absl::StrCat("; and ", items.size() - kShown, " more") : ""));
}

absl::Status CheckTensors(const std::string& folder, const v1::Model& model,
                          const HuggingFaceNaming& naming, const TensorsByName& tensors) {
  constexpr size_t kMostCounted = 100'000;
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::vector<std::string> unreadable;
  std::set<std::string> used;
  for (const ParameterDeclaration& parameter : DeclareParameters(model)) {
    for (const HuggingFaceTensor& wanted : HuggingFaceTensors(parameter, model, naming)) {
      used.insert(wanted.name);
      const auto found = tensors.find(wanted.name);
      if (found == tensors.end()) {
        missing.push_back(wanted.name);
      } else if (const StoredTensor& stored = found->second.tensor; !IsReadableAsFloat(stored)) {
        unreadable.push_back(absl::StrCat(wanted.name, " is ", stored.dtype));
      } else if (stored.shape != wanted.shape) {
        misshapen.push_back(absl::StrCat(wanted.name, " is ", ShapeToString(stored.shape), ", not ",
                                         ShapeToString(wanted.shape)));
      }
    }
    // A config can describe more tensors than memory could name.
    if (missing.size() > tensors.size() + kMostCounted) {
      return absl::InvalidArgumentError(absl::StrCat(
          folder, " lacks most of the tensors that its config describes, such as ", missing[0]));
    }
  }
  std::vector<std::string> unused;
  for (const auto& [name, located] : tensors) {
    if (!used.contains(name)) unused.push_back(name);
  }

  std::vector<std::string> lines;
  Summarize(folder + " lacks tensors", missing, lines);
  Summarize(folder + " has tensors of other shapes than its config gives", misshapen, lines);
  Summarize(folder + " has tensors that are not F32, BF16 or F16", unreadable, lines);
  Summarize(folder + " has tensors that the model would drop", unused, lines);
  return lines.empty() ? absl::OkStatus() : absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

class HuggingFaceWeights final : public WeightSource {
 public:
  HuggingFaceWeights(v1::Model model, HuggingFaceNaming naming, TensorsByName tensors,
                     FileSystem& files)
      : model_(std::move(model)),
        naming_(std::move(naming)),
        tensors_(std::move(tensors)),
        files_(files) {}

  absl::Status Read(const ParameterDeclaration& parameter, const Box& box,
                    float* destination) const override {
    RETURN_IF_ERROR(CheckBox(parameter, box));
    for (const HuggingFaceTensor& wanted : HuggingFaceTensors(parameter, model_, naming_)) {
      if (!Intersect(wanted.place, box)) continue;
      const auto found = tensors_.find(wanted.name);
      if (found == tensors_.end() || found->second.tensor.shape != wanted.shape) {
        return absl::InternalError(absl::StrCat(parameter.name, " is not of the opened model"));
      }
      const LocatedTensor& located = found->second;
      ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file, files_.Open(located.path));
      absl::Status status;
      ForEachSharedRun(wanted.place, box, [&](int64_t from, int64_t to, int64_t count) {
        if (status.ok()) status = ReadAsFloat(*file, located.tensor, from, count, destination + to);
      });
      RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

 private:
  const v1::Model model_;
  const HuggingFaceNaming naming_;
  const TensorsByName tensors_;
  FileSystem& files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WeightSource>> OpenHuggingFace(const std::string& folder,
                                                              const v1::Model& model,
                                                              FileSystem& files) {
  ASSIGN_OR_RETURN(TensorsByName tensors, ListHuggingFaceTensors(folder, files));
  RETURN_IF_ERROR(RemoveCopies(folder, model, tensors, files));
  HuggingFaceNaming naming = DetectNaming(tensors);
  RETURN_IF_ERROR(CheckTensors(folder, model, naming, tensors));
  return std::make_unique<HuggingFaceWeights>(model, std::move(naming), std::move(tensors), files);
}

}  // namespace baton::checkpoint
