#include "worker/agent/backlog.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "proto/rank_key.h"

namespace baton::agent {
namespace {

// A message takes events until it has this many bytes.
constexpr size_t kBatchBytes = 256 << 10;

// Swapped out, since clearing would keep the memory.
template <typename Field>
void Release(Field& field) {
  Field().Swap(&field);
}

}  // namespace

Backlog::Backlog(Options options) : options_(std::move(options)), shed_at_(options_.memory_bytes) {}

void Backlog::Push(v1::RankEvent event) {
  if (event.engine().has_step()) ForgetExpertLoad(event.id());
  Entry& entry = entries_.emplace_back();
  entry.lines = event.output().lines_size();
  entry.event = std::move(event);
  Measure(entry);
  if (bytes_ <= shed_at_) return;

  Shed();
  if (bytes_ > options_.memory_bytes / 2) {
    if (const absl::Status spilled = Spill(); !spilled.ok()) {
      LOG_EVERY_N_SEC(WARNING, 600) << "Keeping all steps in memory: " << spilled.message();
    }
  }
  shed_at_ = std::max(options_.memory_bytes, 2 * bytes_);
}

void Backlog::DropThrough(int64_t sequence) {
  while (!batches_.empty() && batches_.front().last_sequence <= sequence) batches_.pop_front();
  if (batches_.empty()) file_.reset();
  for (; !entries_.empty() && entries_.front().event.sequence() <= sequence; entries_.pop_front()) {
    bytes_ -= entries_.front().bytes;
  }
  if (bytes_ <= options_.memory_bytes / 2) shed_at_ = options_.memory_bytes;
}

bool Backlog::HasAfter(int64_t sequence) const {
  if (!entries_.empty()) return entries_.back().event.sequence() > sequence;
  return !batches_.empty() && batches_.back().last_sequence > sequence;
}

v1::RankEvents Backlog::After(int64_t sequence) const {
  auto batch = std::ranges::upper_bound(batches_, sequence, {}, &Batch::last_sequence);
  for (; batch != batches_.end(); ++batch) {
    const absl::StatusOr<std::string> bytes = file_->Read(batch->offset, batch->bytes);
    v1::RankEvents message;
    if (!bytes.ok() || !message.ParseFromString(*bytes)) {
      LOG(ERROR) << "Events up to number " << batch->last_sequence << " cannot be read back";
      continue;
    }
    auto& events = *message.mutable_events();
    events.erase(events.begin(), std::find_if(events.begin(), events.end(), [&](const auto& event) {
                   return event.sequence() > sequence;
                 }));
    return message;
  }
  return FromMemory(sequence);
}

v1::RankEvents Backlog::FromMemory(int64_t sequence) const {
  v1::RankEvents message;
  auto next = std::ranges::upper_bound(entries_, sequence, {},
                                       [](const Entry& entry) { return entry.event.sequence(); });
  for (size_t bytes = 0; next != entries_.end() && bytes < kBatchBytes; ++next) {
    bytes += next->event.ByteSizeLong();
    *message.add_events() = next->event;
  }
  return message;
}

void Backlog::Measure(Entry& entry) {
  bytes_ -= entry.bytes;
  entry.bytes = entry.event.SpaceUsedLong();
  bytes_ += entry.bytes;
}

// Expert loads are most of a step's bytes, and the controller keeps only the newest.
void Backlog::ForgetExpertLoad(const v1::RankId& rank) {
  const RankKey key = KeyOf(rank);
  for (Entry& older : std::views::reverse(entries_)) {
    if (!older.event.engine().has_step() || KeyOf(older.event.id()) != key) continue;
    Release(*older.event.mutable_engine()->mutable_step()->mutable_expert_load());
    return Measure(older);
  }
}

void Backlog::Shed() {
  // Each rank's newest output event stays, to say what is missing.
  std::map<RankKey, Entry*> notes;
  for (Entry& entry : std::views::reverse(entries_)) {
    if (entry.event.has_output()) {
      const auto [note, is_newest] = notes.emplace(KeyOf(entry.event.id()), &entry);
      if (is_newest) continue;
      note->second->lines += entry.lines;
      entry.event.clear_event();
      bytes_ -= entry.bytes;
    } else if (entry.event.engine().step().phase_seconds_size() > 0 && &entry != &entries_.back()) {
      v1::StepMetrics& step = *entry.event.mutable_engine()->mutable_step();
      step.clear_phase_seconds();
      // A copy has none of the map's memory.
      step = v1::StepMetrics(step);
      Measure(entry);
    }
  }
  for (const auto& [rank, note] : notes) {
    Release(*note->event.mutable_output()->mutable_lines());
    note->event.mutable_output()->add_lines(absl::StrCat(
        "[lines from while the controller was away, which are only in the worker's log: ",
        note->lines, "]"));
    Measure(*note);
  }
  std::erase_if(entries_, [](const Entry& entry) {
    return entry.event.event_case() == v1::RankEvent::EVENT_NOT_SET;
  });
}

absl::Status Backlog::Spill() {
  if (!file_) {
    ASSIGN_OR_RETURN(file_, ScratchFile::Create(options_.folder));
  }
  while (!entries_.empty()) {
    const v1::RankEvents message = FromMemory(0);
    const std::string bytes = message.SerializeAsString();
    const int64_t offset = batches_.empty() ? 0 : batches_.back().offset + batches_.back().bytes;
    RETURN_IF_ERROR(file_->Write(offset, bytes));
    batches_.push_back({message.events().rbegin()->sequence(), offset, std::ssize(bytes)});
    for (int i = 0; i < message.events_size(); ++i) {
      bytes_ -= entries_.front().bytes;
      entries_.pop_front();
    }
  }
  return absl::OkStatus();
}

}  // namespace baton::agent
