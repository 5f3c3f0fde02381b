#ifndef BATON_BASE_MESSAGE_CHANNEL_H_
#define BATON_BASE_MESSAGE_CHANNEL_H_

#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "base/owned_fd.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "google/protobuf/message_lite.h"

namespace baton {

// The descriptor on which baton-engine finds the channel to its worker.
inline constexpr int kEngineChannelFd = 3;

// Length-delimited messages over a stream socket. Any thread may send; one thread receives.
class MessageChannel {
 public:
  // Owns `socket`.
  explicit MessageChannel(int socket);

  // After any that are held, in one write.
  absl::Status Send(const google::protobuf::MessageLite& message);
  // Keeps the message for the next Send, so that the other side wakes once for both.
  void Hold(const google::protobuf::MessageLite& message);

  // Blocks. Returns false once the other side has closed or Shutdown was called.
  bool Receive(google::protobuf::MessageLite& message);

  void Shutdown();

 private:
  const OwnedFd socket_;
  absl::Mutex send_mutex_;
  std::string unsent_ ABSL_GUARDED_BY(send_mutex_);
  google::protobuf::io::FileInputStream input_;
};

}  // namespace baton

#endif  // BATON_BASE_MESSAGE_CHANNEL_H_
