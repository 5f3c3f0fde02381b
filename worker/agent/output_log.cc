#include "worker/agent/output_log.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/terminal_text.h"

namespace baton::agent {

OutputLog::OutputLog(std::string prefix) : prefix_(std::move(prefix)) {}

v1::RankOutput OutputLog::Append(std::string_view bytes, absl::Duration now) {
  const double seconds = absl::ToDoubleSeconds(now - std::exchange(refilled_, now));
  allowance_ = std::min(kBurstBytes, allowance_ + seconds * kBytesPerSecond);
  v1::RankOutput output;
  // A gap lasts until there is room for many lines, or every other line would report one.
  if (allowance_ >= kBytesPerSecond + kLineOverhead) ReportGap(output);
  for (const char c : bytes) {
    const bool continues_character = (c & 0xc0) == 0x80;
    if (c == '\n' || line_.size() >= kLineBytes + (continues_character ? 3 : 0)) EndLine(output);
    if (c != '\n') line_ += c;
  }
  return output;
}

v1::RankOutput OutputLog::Finish() {
  v1::RankOutput output;
  EndLine(output);
  ReportGap(output);
  return output;
}

std::string OutputLog::Tail() const {
  if (recent_.size() <= kTailBytes) return recent_;
  return recent_.substr(recent_.find('\n', recent_.size() - kTailBytes - 1) + 1);
}

void OutputLog::EndLine(v1::RankOutput& output) {
  std::string text = TerminalText(absl::StripSuffix(line_, "\r"));
  line_.clear();
  if (text.empty()) return;
  LOG(INFO) << prefix_ << text;
  absl::StrAppend(&recent_, text, "\n");
  if (recent_.size() > 2 * kTailBytes) recent_ = Tail();

  const double cost = text.size() + kLineOverhead;
  if (dropped_lines_ > 0 || cost > allowance_) {
    ++dropped_lines_;
    return;
  }
  allowance_ -= cost;
  output.add_lines(std::move(text));
}

void OutputLog::ReportGap(v1::RankOutput& output) {
  if (dropped_lines_ == 0) return;
  output.add_lines(absl::StrCat("[lines that came too fast, and are only in the worker's log: ",
                                std::exchange(dropped_lines_, 0), "]"));
}

}  // namespace baton::agent
