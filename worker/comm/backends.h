#ifndef BATON_WORKER_COMM_BACKENDS_H_
#define BATON_WORKER_COMM_BACKENDS_H_

#include <c10/core/Device.h>

#include <memory>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace c10d {
class Backend;
}

namespace baton::comm {

struct Membership {
  // The group's own part of the rendezvous store.
  c10::intrusive_ptr<c10d::Store> store;
  int index;
  int size;
  // The address on which other members reach this rank.
  std::string host;
};

// Both block until every member has connected.
std::shared_ptr<c10d::Backend> ConnectGloo(const Membership& membership);
// Throws in a build without CUDA.
std::shared_ptr<c10d::Backend> ConnectNccl(const Membership& membership, c10::Device device);

// Sets the variables that NCCL reads. Call it before the process has a second thread.
void PrepareNccl(const std::string& host);

}  // namespace baton::comm

#endif  // BATON_WORKER_COMM_BACKENDS_H_
