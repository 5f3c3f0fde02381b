#include "worker/agent/outbox.h"

#include <ranges>
#include <utility>

namespace baton::agent {
namespace {

// A message takes events until it has this many bytes.
constexpr size_t kBatchBytes = 256 << 10;

}  // namespace

bool Outbox::Hold(const RankKey& rank, int slot) {
  absl::MutexLock lock(mutex_);
  return held_.emplace(rank, slot).second;
}

void Outbox::Add(const RankKey& rank, v1::EngineEvent event) {
  absl::MutexLock lock(mutex_);
  if (event.has_step()) {
    // Expert loads are most of a step's bytes, and the controller keeps only the newest.
    for (v1::RankEvent& older : std::views::reverse(events_)) {
      if (!older.engine().has_step() || KeyOf(older.id()) != rank) continue;
      v1::StepMetrics& step = *older.mutable_engine()->mutable_step();
      // Clearing would keep the memory.
      google::protobuf::RepeatedPtrField<v1::ExpertLoad>().Swap(step.mutable_expert_load());
      break;
    }
  }
  *NewEvent(rank).mutable_engine() = std::move(event);
}

void Outbox::Add(const RankKey& rank, v1::RankExit exit) {
  absl::MutexLock lock(mutex_);
  *NewEvent(rank).mutable_exit() = std::move(exit);
}

v1::RankEvent& Outbox::NewEvent(const RankKey& rank) {
  v1::RankEvent& event = events_.emplace_back();
  event.set_sequence(++last_sequence_);
  *event.mutable_id() = IdOf(rank);
  return event;
}

void Outbox::Leave() {
  absl::MutexLock lock(mutex_);
  leaving_ = true;
}

void Outbox::Acknowledge(int64_t sequence) {
  absl::MutexLock lock(mutex_);
  for (; sent_ > 0 && events_.front().sequence() <= sequence; --sent_) {
    if (events_.front().has_exit()) held_.erase(KeyOf(events_.front().id()));
    events_.pop_front();
  }
}

bool Outbox::HoldsRanks() const {
  absl::MutexLock lock(mutex_);
  return !held_.empty();
}

void Outbox::OpenStream(v1::Hello& hello) {
  absl::MutexLock lock(mutex_);
  stream_open_ = true;
  sent_ = 0;
  leaving_sent_ = leaving_;
  hello.set_leaving(leaving_);
  for (const auto& [rank, slot] : held_) {
    v1::HeldRank& held = *hello.add_ranks();
    *held.mutable_id() = IdOf(rank);
    held.set_slot(slot);
  }
}

bool Outbox::CanAnswerNext() const {
  return !stream_open_ || leaving_ != leaving_sent_ || sent_ < events_.size();
}

std::optional<v1::AttachRequest> Outbox::Next() {
  absl::MutexLock lock(mutex_, absl::Condition(this, &Outbox::CanAnswerNext));
  if (!stream_open_) return std::nullopt;
  v1::AttachRequest message;
  if (leaving_ != leaving_sent_) {
    leaving_sent_ = true;
    message.mutable_leaving();
    return message;
  }
  for (size_t bytes = 0; sent_ < events_.size() && bytes < kBatchBytes; ++sent_) {
    bytes += events_[sent_].ByteSizeLong();
    *message.mutable_events()->add_events() = events_[sent_];
  }
  return message;
}

void Outbox::CloseStream() {
  absl::MutexLock lock(mutex_);
  stream_open_ = false;
}

}  // namespace baton::agent
