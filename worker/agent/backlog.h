#ifndef BATON_WORKER_AGENT_BACKLOG_H_
#define BATON_WORKER_AGENT_BACKLOG_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/scratch_file.h"
#include "baton/v1/worker.pb.h"

namespace baton::agent {

// Events in the order of their sequence numbers, within a limit on memory. At the limit it gives up
// output and the steps' phase times, and if that is too little, moves the rest to a file. Only
// if that fails too does it grow. For one thread at a time.
class Backlog {
 public:
  struct Options {
    size_t memory_bytes = 16 << 20;
    // For the ScratchFile.
    std::string folder;
  };

  explicit Backlog(Options options);

  void Push(v1::RankEvent event);
  void DropThrough(int64_t sequence);

  // The events that follow `sequence`, as many as one message should hold.
  v1::RankEvents After(int64_t sequence) const;
  bool HasAfter(int64_t sequence) const;

  size_t memory_bytes() const { return bytes_; }

 private:
  struct Entry {
    v1::RankEvent event;
    size_t bytes = 0;
    // The lines of output that it holds or stands for.
    int64_t lines = 0;
  };
  // One message's events, in the file.
  struct Batch {
    int64_t last_sequence;
    int64_t offset;
    int64_t bytes;
  };

  void Measure(Entry& entry);
  void ForgetExpertLoad(const v1::RankId& rank);
  void Shed();
  absl::Status Spill();
  v1::RankEvents FromMemory(int64_t sequence) const;

  const Options options_;
  std::optional<ScratchFile> file_;
  // All of these are older than any entry.
  std::deque<Batch> batches_;
  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  // Above the limit only while the file fails.
  size_t shed_at_;
};

}  // namespace baton::agent

#endif  // BATON_WORKER_AGENT_BACKLOG_H_
