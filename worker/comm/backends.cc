#include "worker/comm/backends.h"

#include <cstdlib>
#include <stdexcept>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <utility>

#include "worker/comm/pairwise.h"
#include "worker/comm/rendezvous.h"

#ifdef USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

namespace baton::comm {
namespace {

// A shared_ptr lets other files hold a backend without its heavy header.
std::shared_ptr<c10d::Backend> Share(c10::intrusive_ptr<c10d::Backend> backend) {
  c10d::Backend* pointer = backend.get();
  return {pointer, [owner = std::move(backend)](c10d::Backend*) { owner->shutdown(); }};
}

class Gloo final : public c10d::ProcessGroupGloo {
 public:
  using ProcessGroupGloo::ProcessGroupGloo;

  c10::intrusive_ptr<c10d::Work> _reduce_scatter_base(
      at::Tensor& own, at::Tensor& all, const c10d::ReduceScatterOptions& options) override {
    return all.is_cpu() && options.reduceOp == c10d::ReduceOp::SUM
               ? pairwise_.ReduceScatter(own, all)
               : ProcessGroupGloo::_reduce_scatter_base(own, all, options);
  }

  c10::intrusive_ptr<c10d::Work> _allgather_base(at::Tensor& all, at::Tensor& own,
                                                 const c10d::AllgatherOptions& options) override {
    return all.is_cpu() ? pairwise_.AllGather(all, own)
                        : ProcessGroupGloo::_allgather_base(all, own, options);
  }

  c10::intrusive_ptr<c10d::Work> allreduce(std::vector<at::Tensor>& tensors,
                                           const c10d::AllreduceOptions& options) override {
    const bool small = tensors.size() == 1 && tensors[0].is_cpu() &&
                       options.reduceOp == c10d::ReduceOp::SUM &&
                       pairwise_.SuitsSmallSum(tensors[0]);
    return small ? pairwise_.SmallSum(tensors[0]) : ProcessGroupGloo::allreduce(tensors, options);
  }

 private:
  PairwiseCollectives pairwise_{*this};
};

}  // namespace

std::shared_ptr<c10d::Backend> ConnectGloo(const Membership& membership) {
  auto options = c10d::ProcessGroupGloo::Options::create(kPeerTimeout);
  // The default device follows the host name, which may resolve to the wrong interface or to none.
  options->devices = {c10d::ProcessGroupGloo::createDeviceForHostname(membership.host)};
  return Share(
      c10::make_intrusive<Gloo>(membership.store, membership.index, membership.size, options));
}

std::shared_ptr<c10d::Backend> ConnectNccl([[maybe_unused]] const Membership& membership,
                                           [[maybe_unused]] c10::Device device) {
#ifdef USE_C10D_NCCL
  auto options = c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = kPeerTimeout;
  auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(membership.store, membership.index,
                                                             membership.size, options);
  // Connecting on first use would let ranks connect their groups in different orders.
  backend->eagerConnectSingleDevice(device);
  return Share(std::move(backend));
#else
  throw std::runtime_error("this build of Baton has no NCCL");
#endif
}

void PrepareNccl(const std::string& host) {
  // Kernels of different communicators then run in the order of launch, as the verifier assumes.
  setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*replace=*/1);
  // NCCL prefers any other interface to loopback, even for a job on one machine.
  if (host.starts_with("127.") || host == "::1" || host == "localhost") {
    setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/0);
  }
}

}  // namespace baton::comm
