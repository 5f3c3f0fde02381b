#ifndef BATON_WORKER_AGENT_OUTPUT_LOG_H_
#define BATON_WORKER_AGENT_OUTPUT_LOG_H_

#include <string>
#include <string_view>

namespace baton::agent {

// Valid UTF-8 without control characters, other than newlines and tabs: fit for a protocol buffer's
// string and for a terminal. Each other byte becomes a question mark.
std::string PrintableText(std::string_view bytes);

// Passes a child's output to the log line by line, and keeps its end. For one thread at a time.
class OutputLog {
 public:
  static constexpr size_t kTailBytes = 8 << 10;

  // Each logged line starts with `prefix`.
  explicit OutputLog(std::string prefix);

  void Append(std::string_view bytes);

  // Logs any unfinished line, and returns the last lines as printable text.
  std::string Finish();

 private:
  void LogLine();

  const std::string prefix_;
  std::string line_;
  std::string tail_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_OUTPUT_LOG_H_
