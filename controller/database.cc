#include "controller/database.h"

#include <sqlite3.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace baton::controller {
namespace {

int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *integer);
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  const std::string_view bytes = std::get<Database::Blob>(value).bytes;
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
}

}  // namespace

int64_t Database::Row::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Database::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path) {
  auto database = absl::WrapUnique(new Database(path.empty() ? "the temporary database" : path));
  RETURN_IF_ERROR(database->Check(
      sqlite3_open_v2(path.c_str(), &database->connection_,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr)));
  return database;
}

Database::Database(std::string path) : path_(std::move(path)) {}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

absl::Status Database::RunScript(const std::string& sql) {
  return Check(sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Database::Run(std::string_view sql, std::initializer_list<Value> values) {
  return Query(sql, values, [](const Row&) { return absl::OkStatus(); });
}

absl::Status Database::Query(std::string_view sql, std::initializer_list<Value> values,
                             absl::FunctionRef<absl::Status(const Row&)> on_row) {
  sqlite3_stmt*& prepared = statements_[sql];
  if (prepared == nullptr) {
    RETURN_IF_ERROR(Check(sqlite3_prepare_v3(connection_, sql.data(), sql.size(),
                                             SQLITE_PREPARE_PERSISTENT, &prepared, nullptr)));
  }
  sqlite3_stmt* statement = prepared;
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const Value& value : values) RETURN_IF_ERROR(Check(Bind(statement, ++index, value)));
  for (;;) {
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) return Check(code);
    RETURN_IF_ERROR(on_row(Row(statement)));
  }
}

absl::StatusOr<int64_t> Database::QueryInteger(std::string_view sql,
                                               std::initializer_list<Value> values) {
  int64_t result = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](const Row& row) {
    result = row.Integer(0);
    return absl::OkStatus();
  }));
  return result;
}

absl::Status Database::DamagedRow() const {
  return absl::DataLossError(absl::StrCat(path_, " holds a damaged row"));
}

absl::Status Database::Transaction(absl::FunctionRef<absl::Status()> body) {
  RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  // Some errors have rolled back already.
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  const std::string message = absl::StrCat(path_, ": ", sqlite3_errmsg(connection_));
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return absl::DataLossError(message);
  if (code == SQLITE_FULL) return absl::ResourceExhaustedError(message);
  return absl::InternalError(message);
}

}  // namespace baton::controller
