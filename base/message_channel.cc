#include "base/message_channel.h"

#include <sys/socket.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/util/delimited_message_util.h"

namespace baton {

MessageChannel::MessageChannel(int socket) : socket_(socket), input_(socket) {}

void MessageChannel::Hold(const google::protobuf::MessageLite& message) {
  absl::MutexLock lock(send_mutex_);
  google::protobuf::io::StringOutputStream stream(&unsent_);
  google::protobuf::util::SerializeDelimitedToZeroCopyStream(message, &stream);
}

absl::Status MessageChannel::Send(const google::protobuf::MessageLite& message) {
  Hold(message);
  absl::MutexLock lock(send_mutex_);
  const std::string bytes = std::exchange(unsent_, {});
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, "sending to the other process");
    }
  }
  return absl::OkStatus();
}

bool MessageChannel::Receive(google::protobuf::MessageLite& message) {
  message.Clear();
  return google::protobuf::util::ParseDelimitedFromZeroCopyStream(&message, &input_, nullptr);
}

void MessageChannel::Shutdown() { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace baton
