#include "cli/top/command.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "base/status_macros.h"
#include "cli/job_json.h"
#include "cli/terminal.h"
#include "cli/top/page.h"
#include "cli/top/refresh.h"
#include "ftxui/component/component.hpp"
#include "ftxui/component/event.hpp"
#include "ftxui/component/screen_interactive.hpp"
#include "ftxui/dom/node.hpp"
#include "ftxui/screen/terminal.hpp"

namespace baton::cli {
namespace {

Json ViewToJson(const TopView& view) {
  const auto load_to_json = [](const v1::ExpertLoad& load) {
    return Json::Object({{"layer", load.layer()},
                         {"tokens", Json::Array(load.tokens(), std::identity())},
                         {"dropped", load.dropped()}});
  };
  return Json::Object(
      {{"workers", view.workers},
       {"slots", view.slots},
       {"busy_slots", view.busy_slots},
       {"jobs", Json::Array(view.jobs, JobToJson)},
       {"chosen", Json::TextOrNull(view.chosen.id())},
       {"expert_load", Json::Array(view.chosen.latest_metrics().expert_load(), load_to_json)}});
}

// FTXUI keeps the sixteen basic colours whatever it is told about the terminal.
class Uncoloured final : public ftxui::Node {
 public:
  explicit Uncoloured(ftxui::Element child) : Node({std::move(child)}) {}

  void SetBox(ftxui::Box box) override {
    Node::SetBox(box);
    children_[0]->SetBox(box);
  }

  void Render(ftxui::Screen& screen) override {
    Node::Render(screen);
    for (int y = 0; y < screen.dimy(); ++y) {
      for (int x = 0; x < screen.dimx(); ++x) screen.PixelAt(x, y).foreground_color = {};
    }
  }
};

// The full screen. A thread of its own asks the controller, so that keys work while that is away.
class LiveScreen {
 public:
  LiveScreen(Client& client, TopView view, absl::Duration interval)
      : client_(client), interval_(interval), view_(std::move(view)), wanted_(view_.chosen.id()) {}

  // Ends the process, so that quitting never waits for a call.
  [[noreturn]] void Run() {
    screen_.TrackMouse(false);
    std::thread([this] { KeepFresh(); }).detach();
    screen_.Loop(ftxui::Renderer([this] { return Draw(); }) |
                 ftxui::CatchEvent([this](const ftxui::Event& event) { return Handle(event); }));
    std::fflush(stdout);
    std::_Exit(EXIT_SUCCESS);
  }

 private:
  ftxui::Element Draw() {
    const ftxui::Dimensions size = ftxui::Terminal::Size();
    const absl::MutexLock lock(mutex_);
    const ftxui::Element page = DrawPage(view_, {size.dimx, size.dimy}, /*keys=*/true);
    return UseColour() ? page : std::make_shared<Uncoloured>(page);
  }

  bool Handle(const ftxui::Event& event) {
    using ftxui::Event;
    if (event == Event::Character('q') || event == Event::Escape) {
      screen_.Exit();
    } else if (event == Event::ArrowDown || event == Event::Character('j')) {
      Move(1);
    } else if (event == Event::ArrowUp || event == Event::Character('k')) {
      Move(-1);
    }
    return false;
  }

  void Move(int rows) {
    const absl::MutexLock lock(mutex_);
    const std::vector<v1::Job>& jobs = view_.jobs;
    if (jobs.empty()) return;
    const int64_t index = std::ranges::find(jobs, wanted_, &v1::Job::id) - jobs.begin();
    wanted_ = jobs[std::clamp<int64_t>(index + rows, 0, std::ssize(jobs) - 1)].id();
    moved_ = true;
  }

  [[noreturn]] void KeepFresh() {
    for (;;) {
      mutex_.LockWhenWithTimeout(absl::Condition(&moved_), interval_);
      moved_ = false;
      TopView view = view_;
      const std::string wanted = wanted_;
      mutex_.unlock();

      absl::Status status = Refresh(client_, wanted, view);
      // The job was deleted.
      if (absl::IsNotFound(status)) status = Refresh(client_, "", view);
      {
        const absl::MutexLock lock(mutex_);
        if (status.ok()) view_ = std::move(view);
        view_.trouble = status;
        if (status.ok() && !moved_) wanted_ = view_.chosen.id();
      }
      screen_.PostEvent(ftxui::Event::Custom);
    }
  }

  Client& client_;
  const absl::Duration interval_;
  ftxui::ScreenInteractive screen_ = ftxui::ScreenInteractive::Fullscreen();
  absl::Mutex mutex_;
  TopView view_ ABSL_GUARDED_BY(mutex_);
  // The id of the job to show, which a key may have changed since the last refresh.
  std::string wanted_ ABSL_GUARDED_BY(mutex_);
  bool moved_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

absl::StatusOr<Exit> Top(Client& client, const std::string& job, const TopOptions& options,
                         bool json) {
  constexpr Area kPlainArea = {.columns = 80, .rows = 24};
  TopView view;
  RETURN_IF_ERROR(Refresh(client, job, view));
  if (!json && !options.once && IsSmartTerminal(STDOUT_FILENO) && isatty(STDIN_FILENO) == 1) {
    LiveScreen(client, std::move(view), absl::Seconds(options.interval_seconds)).Run();
  }
  PrintResult(json ? ViewToJson(view).text()
                   : PlainPage(view, {TerminalColumns(STDOUT_FILENO).value_or(kPlainArea.columns),
                                      kPlainArea.rows}));
  return Exit::kSuccess;
}

}  // namespace baton::cli
