#ifndef BATON_WORKER_COMM_GLOO_DECLARATIONS_GLOO_CONTEXT_H_
#define BATON_WORKER_COMM_GLOO_DECLARATIONS_GLOO_CONTEXT_H_

// ProcessGroupGloo.hpp includes five Gloo headers that the LibTorch package leaves out. Gloo's code
// is inside libtorch_cpu.so, so it is enough to declare what that header names.

#include <chrono>
#include <string>
#include <vector>

namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport

namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

}  // namespace gloo

#endif  // BATON_WORKER_COMM_GLOO_DECLARATIONS_GLOO_CONTEXT_H_
