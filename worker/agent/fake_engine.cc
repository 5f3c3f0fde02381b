// Stands in for baton-engine in tests. The job's name says what it does:
//   describe  reports how it was started, as notices, and finishes
//   crash     rank 1 leaves a child behind, prints and aborts
//   stubborn  starts, and then ignores every command
//   saver     answers each request to save, until it is stopped
//   others    step until the job is done or stopped
// Each sends one heartbeat at its start, and a saver goes on sending them.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "base/message_channel.h"
#include "baton/v1/engine.pb.h"

namespace baton::agent {
namespace {

void Send(MessageChannel& channel, const v1::EngineEvent& event) {
  if (!channel.Send(event).ok()) std::_Exit(1);
}

void Say(MessageChannel& channel, const std::string& text) {
  v1::EngineEvent event;
  event.mutable_notice()->set_text(text);
  Send(channel, event);
}

void Describe(MessageChannel& channel, const v1::RankAssignment& assignment) {
  Say(channel, absl::StrCat("host ", assignment.host(), ", device ", assignment.device_index(),
                            ", threads ", assignment.threads()));
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OMP_WAIT_POLICY", "KMP_BLOCKTIME",
                           "BATON_TOKEN", "BATON_TOKEN_FILE"}) {
    const char* value = std::getenv(name);
    Say(channel, absl::StrCat(name, "=", value == nullptr ? "" : value));
  }
  std::string descriptors = "descriptors";
  for (int fd = 0; fd < 1024; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) absl::StrAppend(&descriptors, " ", fd);
  }
  Say(channel, descriptors);
  sigset_t blocked;
  sigprocmask(SIG_SETMASK, nullptr, &blocked);
  // These two wait for the engine's handlers.
  sigdelset(&blocked, SIGINT);
  sigdelset(&blocked, SIGTERM);
  const bool plain = sigisemptyset(&blocked) != 0 && signal(SIGUSR1, SIG_DFL) == SIG_DFL;
  Say(channel, plain ? "default signals" : "inherited signals");
  Say(channel, getpgrp() == getpid() ? "own group" : "shared group");
}

void Beat(MessageChannel& channel, const std::string& operation) {
  v1::EngineEvent event;
  event.mutable_heartbeat()->set_operation(operation);
  Send(channel, event);
}

void AnswerSave(MessageChannel& channel, const v1::Save& save) {
  v1::EngineEvent event;
  event.mutable_checkpoint_saved()->set_request(save.request());
  Send(channel, event);
}

[[noreturn]] void Hang() {
  for (;;) pause();
}

[[noreturn]] void Crash(MessageChannel& channel) {
  const pid_t child = fork();
  if (child == 0) Hang();
  Say(channel, absl::StrCat(child));
  for (int line = 0; line < 20'000; ++line) std::cout << "chatter " << line << "\n";
  std::cout.flush();
  std::cerr << "last words \xff\n";
  std::abort();
}

[[noreturn]] void Run() {
  MessageChannel channel(kEngineChannelFd);
  v1::EngineCommand first;
  if (!channel.Receive(first)) std::_Exit(2);
  const v1::RankAssignment& assignment = first.assignment();
  const std::string& name = assignment.spec().name();
  const bool leader = assignment.rank() == 0;

  Beat(channel, "starting");

  absl::Notification met;
  absl::Notification stop;
  std::thread([&] {
    // Notifying twice would be fatal, which tests that the worker drops repeated commands.
    for (v1::EngineCommand command; channel.Receive(command);) {
      if (command.has_save()) {
        AnswerSave(channel, command.save());
      } else {
        (command.has_stop() ? stop : met).Notify();
      }
    }
  }).detach();
  v1::EngineEvent event;
  if (leader) {
    event.mutable_rendezvous()->set_port(77);
    Send(channel, event);
    event.mutable_started()->mutable_runtime()->set_backend("fake");
    Send(channel, event);
  } else {
    met.WaitForNotification();
  }

  if (name == "crash" && !leader) Crash(channel);
  if (name == "crash" || name == "stubborn") Hang();
  if (name == "describe") Describe(channel, assignment);
  while (name == "saver" && !stop.WaitForNotificationWithTimeout(absl::Milliseconds(1))) {
    Beat(channel, "idling");
  }
  int64_t step = 0;
  const int64_t steps = assignment.spec().training().steps();
  while (step < steps && !stop.WaitForNotificationWithTimeout(absl::Microseconds(200))) {
    event.mutable_step()->set_step(++step);
    if (leader) Send(channel, event);
  }
  event.mutable_finished()->set_stopped(step < steps);
  Send(channel, event);
  std::_Exit(0);
}

}  // namespace
}  // namespace baton::agent

int main(int argc, char**) {
  if (argc == 1) baton::agent::Run();
  std::cout << R"({"gpus": ["Fake 0", "Fake 1"]})" << "\n";
}
