#ifndef BATON_CONTROLLER_DATABASE_H_
#define BATON_CONTROLLER_DATABASE_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace baton::controller {

// An SQLite connection that prepares each statement once. Errors name the file. For one thread at
// a time.
class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, std::string_view, Blob>;

  // Valid during the call that receives it.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    std::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Creates the file if it is missing. An empty path means a temporary file.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& path);

  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  const std::string& path() const { return path_; }

  // Runs statements that take no values, without keeping them prepared.
  absl::Status RunScript(const std::string& sql);

  // These run one statement, with `values` for its question marks.
  absl::Status Run(std::string_view sql, std::initializer_list<Value> values = {});
  absl::Status Query(std::string_view sql, std::initializer_list<Value> values,
                     absl::FunctionRef<absl::Status(const Row&)> on_row);
  // 0 if there is no row.
  absl::StatusOr<int64_t> QueryInteger(std::string_view sql,
                                       std::initializer_list<Value> values = {});
  // Parses the first column. The rows after the one that reaches `max_bytes` are left out.
  template <typename Message>
  absl::StatusOr<std::vector<Message>> QueryMessages(std::string_view sql,
                                                     std::initializer_list<Value> values,
                                                     size_t max_bytes = SIZE_MAX) {
    std::vector<Message> messages;
    size_t bytes = 0;
    absl::Status status = Query(sql, values, [&](const Row& row) {
      if (!messages.emplace_back().ParseFromString(row.Bytes(0))) return DamagedRow();
      bytes += row.Bytes(0).size();
      return bytes < max_bytes ? absl::OkStatus() : absl::CancelledError();
    });
    if (!status.ok() && !absl::IsCancelled(status)) return status;
    return messages;
  }
  absl::Status DamagedRow() const;

  // Keeps all of `body`'s changes, or none if it or the commit fails.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

 private:
  explicit Database(std::string path);

  // Turns an SQLite result code into a status.
  absl::Status Check(int code) const;

  const std::string path_;
  sqlite3* connection_ = nullptr;
  absl::flat_hash_map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace baton::controller

#endif  // BATON_CONTROLLER_DATABASE_H_
