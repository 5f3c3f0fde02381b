#ifndef BATON_KERNELS_ROW_GROUPS_H_
#define BATON_KERNELS_ROW_GROUPS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <utility>

namespace baton::kernels {

// How the rows of a matrix divide into consecutive groups, one an expert. The sizes go to the host
// only if a kernel asks for them there, and then once. Not thread-safe.
class RowGroups {
 public:
  // `sizes` is int64, on the rows' device. Give `host_sizes` too where it is already known.
  explicit RowGroups(at::Tensor sizes, at::Tensor host_sizes = {})
      : sizes_(std::move(sizes)), host_sizes_(std::move(host_sizes)) {}

  const at::Tensor& sizes() const { return sizes_; }

  // May wait for the device.
  at::IntArrayRef HostSizes() const {
    if (!host_sizes_.defined()) host_sizes_ = sizes_.cpu();
    return {host_sizes_.const_data_ptr<int64_t>(), static_cast<size_t>(host_sizes_.numel())};
  }

 private:
  at::Tensor sizes_;
  mutable at::Tensor host_sizes_;
};

}  // namespace baton::kernels

#endif  // BATON_KERNELS_ROW_GROUPS_H_
