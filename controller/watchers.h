#ifndef BATON_CONTROLLER_WATCHERS_H_
#define BATON_CONTROLLER_WATCHERS_H_

#include <map>
#include <string>

namespace baton::controller {

class Watcher {
 public:
  virtual ~Watcher() = default;
  // Must not add or remove watchers.
  virtual void OnJobChanged() = 0;
};

// Who follows which job. For one thread at a time.
class Watchers {
 public:
  using Handle = std::multimap<std::string, Watcher*>::iterator;

  Handle Add(const std::string& job_id, Watcher* watcher) {
    return watchers_.emplace(job_id, watcher);
  }
  void Remove(Handle handle) { watchers_.erase(handle); }

  void Notify(const std::string& job_id) const {
    for (auto [next, end] = watchers_.equal_range(job_id); next != end; ++next) {
      next->second->OnJobChanged();
    }
  }

 private:
  std::multimap<std::string, Watcher*> watchers_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_WATCHERS_H_
