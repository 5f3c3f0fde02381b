#include "cli/model/eval_report.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/data_report.h"
#include "cli/output.h"
#include "data/splits.h"

namespace baton::cli {
namespace {

double Mean(const v1::LossSum& sum) { return sum.loss() / static_cast<double>(sum.tokens()); }

std::vector<std::string> Row(std::string name, const v1::LossSum& sum) {
  return {std::move(name), absl::StrFormat("%.4f", Mean(sum)),
          absl::StrFormat("%.5g", std::exp(Mean(sum))), absl::StrCat(sum.tokens()),
          absl::StrCat(sum.samples())};
}

void AddFigures(const v1::LossSum& sum, Json::Members& members) {
  members.insert(members.end(), {{"loss", Mean(sum)},
                                 {"perplexity", std::exp(Mean(sum))},
                                 {"tokens", sum.tokens()},
                                 {"samples", sum.samples()}});
}

}  // namespace

EvalReport::EvalReport(const v1::InferenceRequest& request,
                       std::span<const v1::EvaluatedSet> sets) {
  const v1::Data& data = request.job().data();
  if (request.evaluation().has_split()) {
    split_ = data::kSplitNames[request.evaluation().split()];
    for (int i = 0; i < sets.front().sources_size(); ++i) {
      const v1::DataSource& source = data.sources(i);
      const v1::LossSum& sum = sets.front().sources(i);
      if (sum.samples() == 0) continue;
      in_split_.push_back({SourceLabel(source), sum});
    }
    sets = sets.subspan(1);
  }
  for (int i = 0; i < std::ssize(sets); ++i) {
    whole_.push_back({data.validation_sources(i).name(), sets[i].sources(0)});
  }
}

v1::LossSum EvalReport::Total() const {
  v1::LossSum total;
  for (const Source& source : split_.empty() ? whole_ : in_split_) {
    total.set_samples(total.samples() + source.sum.samples());
    total.set_tokens(total.tokens() + source.sum.tokens());
    total.set_loss(total.loss() + source.sum.loss());
  }
  return total;
}

std::string EvalReport::Table() const {
  Rows rows = {{"DATA", "LOSS", "PERPLEXITY", "TOKENS", "SAMPLES"}};
  if (!split_.empty()) rows.push_back(Row(split_ + " split", Total()));
  if (in_split_.size() > 1) {
    for (const Source& source : in_split_) rows.push_back(Row("  " + source.name, source.sum));
  }
  for (const Source& source : whole_) rows.push_back(Row(source.name, source.sum));
  if (split_.empty() && whole_.size() > 1) rows.push_back(Row("together", Total()));
  return FormatTable(std::move(rows));
}

void EvalReport::AddTo(Json::Members& members) const {
  members.emplace_back("split", Json::TextOrNull(split_));
  AddFigures(Total(), members);
  std::vector<Json> sources;
  const auto add = [&](const Source& source, Json split) {
    Json::Members entry = {{"name", source.name}, {"split", std::move(split)}};
    AddFigures(source.sum, entry);
    sources.push_back(Json::Object(entry));
  };
  for (const Source& source : in_split_) add(source, split_);
  for (const Source& source : whole_) add(source, Json());
  members.emplace_back("sources", Json::Array(sources));
}

}  // namespace baton::cli
