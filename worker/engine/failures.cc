#include "worker/engine/failures.h"

#include <exception>
#include <new>
#include <string_view>

#include "absl/strings/match.h"
#include "worker/comm/error.h"

namespace baton::engine {
namespace {

v1::Failed Describe(std::string_view error, bool communication) {
  v1::Failed failed;
  failed.set_error(error);
  // CUDA, cuBLAS and NCCL each report it in an error of their own, so only the text tells.
  failed.set_out_of_memory(absl::StrContains(error, "out of memory") ||
                           absl::StrContains(error, "CUBLAS_STATUS_ALLOC_FAILED") ||
                           absl::StrContains(error, "std::bad_alloc"));
  failed.set_communication(communication && !failed.out_of_memory());
  return failed;
}

}  // namespace

v1::Failed DescribeFailure(const absl::Status& error, bool while_starting) {
  v1::Failed failed;
  failed.set_error(error.message());
  failed.set_invalid_input(while_starting &&
                           (absl::IsInvalidArgument(error) || absl::IsNotFound(error) ||
                            absl::IsDataLoss(error) || absl::IsFailedPrecondition(error)));
  failed.set_permanent(absl::IsAborted(error));
  return failed;
}

v1::Failed DescribeCurrentException() {
  try {
    throw;
  } catch (const comm::Error& error) {
    return Describe(error.what(), /*communication=*/true);
  } catch (const c10::DistError& error) {
    return Describe(error.what_without_backtrace(), /*communication=*/true);
  } catch (const c10::Error& error) {
    return Describe(error.what_without_backtrace(), /*communication=*/false);
  } catch (const std::bad_alloc&) {
    return Describe("out of memory on the host", /*communication=*/false);
  } catch (const std::exception& error) {
    return Describe(error.what(), /*communication=*/false);
  } catch (...) {
    return Describe("an exception of an unknown type", /*communication=*/false);
  }
}

}  // namespace baton::engine
