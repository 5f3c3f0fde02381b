#include "worker/agent/outbox.h"

#include <algorithm>
#include <string>
#include <vector>

#include "proto/message_limits.h"
#include "utf8_validity.h"
#include "worker/agent/awake_clock.h"

namespace baton::agent {
namespace {

// A message that is too large would be refused, and repeated, for ever.
constexpr size_t kEventBytes = kMaxMessageBytes / 4;
constexpr size_t kTextBytes = 64 << 10;
constexpr int kHistoryPage = 4096;

void Shorten(std::string& text) {
  if (text.size() <= kTextBytes) return;
  text.resize(utf8_range::SpanStructurallyValid(std::string_view(text).substr(0, kTextBytes)));
  text += "...";
}

std::vector<v1::EngineEvent> Fit(v1::EngineEvent event) {
  std::vector<v1::EngineEvent> parts;
  if (event.has_notice()) Shorten(*event.mutable_notice()->mutable_text());
  if (event.has_failed()) Shorten(*event.mutable_failed()->mutable_error());
  if (event.has_checkpoint_failed()) Shorten(*event.mutable_checkpoint_failed()->mutable_error());
  if (event.ByteSizeLong() > kEventBytes) {
    if (event.has_step()) event.mutable_step()->clear_expert_load();
    const auto& steps = event.history().steps();
    for (int first = 0; first < steps.size(); first += kHistoryPage) {
      parts.emplace_back().mutable_history()->mutable_steps()->Assign(
          steps.begin() + first, steps.begin() + std::min(first + kHistoryPage, steps.size()));
    }
  }
  if (parts.empty()) parts.push_back(std::move(event));
  return parts;
}

}  // namespace

bool Outbox::Hold(const RankKey& rank, int slot) {
  absl::MutexLock lock(mutex_);
  return held_.emplace(rank, slot).second;
}

void Outbox::Add(const RankKey& rank, v1::EngineEvent event) {
  for (v1::EngineEvent& part : Fit(std::move(event))) {
    v1::RankEvent wrapped;
    *wrapped.mutable_engine() = std::move(part);
    absl::MutexLock lock(mutex_);
    Push(rank, std::move(wrapped));
  }
}

void Outbox::Add(const RankKey& rank, v1::RankOutput output) {
  if (output.lines().empty()) return;
  v1::RankEvent event;
  *event.mutable_output() = std::move(output);
  absl::MutexLock lock(mutex_);
  Push(rank, std::move(event));
}

void Outbox::Add(const RankKey& rank, v1::RankExit exit) {
  v1::RankEvent event;
  *event.mutable_exit() = std::move(exit);
  absl::MutexLock lock(mutex_);
  exits_.emplace(Push(rank, std::move(event)), rank);
}

int64_t Outbox::Push(const RankKey& rank, v1::RankEvent event) {
  event.set_sequence(++last_sequence_);
  if (!event.engine().has_step()) last_urgent_ = last_sequence_;
  *event.mutable_id() = IdOf(rank);
  backlog_.Push(std::move(event));
  return last_sequence_;
}

void Outbox::Answer(v1::Examined answer) {
  if (answer.reply().has_failed())
    Shorten(*answer.mutable_reply()->mutable_failed()->mutable_error());
  absl::MutexLock lock(mutex_);
  answers_.push_back(std::move(answer));
}

void Outbox::Leave() {
  absl::MutexLock lock(mutex_);
  leaving_ = true;
}

void Outbox::Acknowledge(int64_t sequence) {
  absl::MutexLock lock(mutex_);
  acknowledged_ = std::max(acknowledged_, std::min(sequence, sent_));
  backlog_.DropThrough(acknowledged_);
  for (; !exits_.empty() && exits_.begin()->first <= acknowledged_; exits_.erase(exits_.begin())) {
    held_.erase(exits_.begin()->second);
  }
}

bool Outbox::HoldsRanks() const {
  absl::MutexLock lock(mutex_);
  return !held_.empty();
}

void Outbox::OpenStream(v1::Hello& hello) {
  absl::MutexLock lock(mutex_);
  stream_open_ = true;
  sent_ = acknowledged_;
  answers_.clear();
  leaving_sent_ = leaving_;
  hello.set_leaving(leaving_);
  for (const auto& [rank, slot] : held_) {
    v1::HeldRank& held = *hello.add_ranks();
    *held.mutable_id() = IdOf(rank);
    held.set_slot(slot);
  }
}

bool Outbox::HasEventsToSend() const {
  return backlog_.HasAfter(sent_) && (!pacing_ || last_urgent_ > sent_);
}

bool Outbox::CanAnswerNext() const {
  return !stream_open_ || leaving_ != leaving_sent_ || !answers_.empty() || HasEventsToSend();
}

std::optional<v1::AttachRequest> Outbox::Next(absl::Duration timeout) {
  absl::MutexLock lock(mutex_);
  const absl::Duration pause = steps_due_ - SteadyTime();
  pacing_ = pause > absl::ZeroDuration();
  mutex_.AwaitWithTimeout(absl::Condition(this, &Outbox::CanAnswerNext),
                          pacing_ ? std::min(timeout, pause) : timeout);
  if (!stream_open_) return std::nullopt;
  v1::AttachRequest message;
  if (leaving_ != leaving_sent_) {
    leaving_sent_ = true;
    message.mutable_leaving();
  } else if (!answers_.empty()) {
    *message.mutable_examined() = std::move(answers_.front());
    answers_.pop_front();
  } else if (HasEventsToSend()) {
    const auto& events = (*message.mutable_events() = backlog_.After(sent_)).events();
    sent_ = events.empty() ? last_sequence_ : events.rbegin()->sequence();
    // What is left of a long backlog follows at once.
    if (sent_ == last_sequence_ && sent_ > last_urgent_) steps_due_ = SteadyTime() + step_pace_;
  }
  return message;
}

void Outbox::CloseStream() {
  absl::MutexLock lock(mutex_);
  stream_open_ = false;
}

}  // namespace baton::agent
