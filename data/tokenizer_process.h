#ifndef BATON_DATA_TOKENIZER_PROCESS_H_
#define BATON_DATA_TOKENIZER_PROCESS_H_

#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/owned_fd.h"

namespace baton::data {

// A Python that runs tokenizer_helper.py. It ends with this object, or with this process however
// that ends. For one thread at a time.
class TokenizerProcess {
 public:
  // Runs $BATON_PYTHON. Without it, tries the baton-python that ./dev puts beside this program, and
  // then python3. The error says how to get a Python that has the library.
  static absl::StatusOr<std::unique_ptr<TokenizerProcess>> Start();

  TokenizerProcess(const TokenizerProcess&) = delete;
  ~TokenizerProcess();

  // `request` is a method of the helper's Session and its arguments. What the method raises is
  // InvalidArgument.
  absl::StatusOr<std::vector<std::string>> Call(absl::Span<const std::string_view> request);

 private:
  explicit TokenizerProcess(int socket) : socket_(socket) {}

  static absl::StatusOr<std::unique_ptr<TokenizerProcess>> StartWith(
      std::vector<std::string> command);
  bool Send(std::string_view bytes) const;
  bool Receive(void* destination, size_t size) const;
  // Kills it if need be, and says how it ended.
  std::string Reap();

  const OwnedFd socket_;
  pid_t child_ = 0;
};

}  // namespace baton::data

#endif  // BATON_DATA_TOKENIZER_PROCESS_H_
