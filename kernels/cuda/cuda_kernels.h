#ifndef BATON_KERNELS_CUDA_CUDA_KERNELS_H_
#define BATON_KERNELS_CUDA_CUDA_KERNELS_H_

#include <string>

#include "kernels/reference.h"

namespace baton::kernels::cuda {

// LibTorch's tensor-core products; the other operations are the reference's.
class CudaKernels final : public ReferenceKernels {
 public:
  // `grouped` says that the device has a native grouped product for the job's dtype. Without it
  // the host waits for the group sizes and multiplies expert by expert.
  explicit CudaKernels(bool grouped) : grouped_(grouped) {}

  std::string Name() const override;
  void Multiply(const Tensor& a, const Tensor& b, const Tensor& out, Write write) const override;
  Tensor MultiplyGroups(const Tensor& a, const Tensor& b, const RowGroups& rows) const override;
  void ReduceGroups(const Tensor& a, const Tensor& b, const RowGroups& rows, const Tensor& out,
                    Write write) const override;

 private:
  const bool grouped_;
};

}  // namespace baton::kernels::cuda

#endif  // BATON_KERNELS_CUDA_CUDA_KERNELS_H_
