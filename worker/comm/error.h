#ifndef BATON_WORKER_COMM_ERROR_H_
#define BATON_WORKER_COMM_ERROR_H_

#include <c10/util/Exception.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/activity.h"

namespace baton::comm {

// Talking to other ranks failed, which usually means that one of them did.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Runs `action`, and rethrows a failure as an Error that names the operation.
template <typename Action>
auto Attempt(std::string_view operation, const Action& action) {
  const Activity::Waiting waiting(operation);
  try {
    return action();
  } catch (const c10::Error& error) {
    throw Error(std::string(operation) + " failed: " + error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw Error(std::string(operation) + " failed: " + error.what());
  }
}

}  // namespace baton::comm

#endif  // BATON_WORKER_COMM_ERROR_H_
