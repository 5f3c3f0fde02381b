#ifndef BATON_CLI_COMMAND_TABLE_H_
#define BATON_CLI_COMMAND_TABLE_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/output.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace baton::cli {

// The commands of `baton`: it parses a command line, and runs the one that was chosen.
class CommandTable {
 public:
  struct Help {
    const char* name;
    const char* description;
    const char* examples;
  };
  // `json` is the flag that every command has.
  using Action = std::function<Exit(bool json)>;

  CommandTable();
  ~CommandTable();

  // `baton --help` lists the commands that follow under this heading.
  void StartSection(std::string heading) { section_ = std::move(heading); }

  // These return the command, to declare its arguments on.
  CLI::App& Add(const Help& help, Action action);
  // A command that only holds others, as `checkpoint` holds `checkpoint save`.
  CLI::App& AddGroup(const Help& help);
  CLI::App& AddTo(CLI::App& group, const Help& help, Action action);

  // Adds a command, to `group` if there is one, that runs with the options that `declare` declares.
  // `run` returns an Exit, an absl::Status or an absl::StatusOr<Exit>, whose error is printed.
  template <typename Options, typename Result>
  void AddWithOptions(const Help& help, void (*declare)(CLI::App&, Options&),
                      Result (*run)(const Options&, bool json), CLI::App* group = nullptr) {
    const auto options = std::make_shared<Options>();
    const Action action = [options, run](bool json) { return ToExit(run(*options, json)); };
    declare(group == nullptr ? Add(help, action) : AddTo(*group, help, action), *options);
  }

  // It answers `baton __complete WORDS...`, whose words are no valid command line yet.
  using Completer = std::function<void(CLI::App& root, std::vector<std::string> words)>;
  void SetCompleter(Completer completer) { completer_ = std::move(completer); }

  Exit Execute(int argc, char** argv);

 private:
  static Exit ToExit(const absl::Status& status) {
    return status.ok() ? Exit::kSuccess : Fail(status);
  }
  static Exit ToExit(const absl::StatusOr<Exit>& exit) {
    return exit.ok() ? *exit : Fail(exit.status());
  }

  const std::unique_ptr<CLI::App> root_;
  std::string section_;
  Completer completer_;
  Action chosen_;
  bool json_ = false;
};

}  // namespace baton::cli

#endif  // BATON_CLI_COMMAND_TABLE_H_
