#include "worker/agent/output_log.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "utf8_validity.h"

namespace baton::agent {

std::string PrintableText(std::string_view bytes) {
  std::string text(bytes);
  for (size_t i = 0; i < text.size(); ++i) {
    i += utf8_range::SpanStructurallyValid(std::string_view(text).substr(i));
    if (i < text.size()) text[i] = '?';
  }
  for (char& c : text) {
    if (absl::ascii_iscntrl(c) && c != '\n' && c != '\t') c = '?';
  }
  return text;
}

OutputLog::OutputLog(std::string prefix) : prefix_(std::move(prefix)) {}

void OutputLog::Append(std::string_view bytes) {
  for (const char c : bytes) {
    if (c != '\n') line_ += c;
    if (c == '\n' || line_.size() == kTailBytes) LogLine();
  }
  tail_ += bytes;
  if (tail_.size() <= kTailBytes) return;
  const size_t cut = tail_.size() - kTailBytes;
  // Whole lines, unless the last alone is too long.
  const size_t newline = tail_.find('\n', cut - 1);
  tail_.erase(0, newline < tail_.size() - 1 ? newline + 1 : cut);
}

std::string OutputLog::Finish() {
  LogLine();
  return PrintableText(tail_);
}

void OutputLog::LogLine() {
  if (!line_.empty()) LOG(INFO) << prefix_ << PrintableText(line_);
  line_.clear();
}

}  // namespace baton::agent
