#include "worker/engine/gpu_products.h"

#include "absl/strings/str_cat.h"
#include "worker/fp8/recipe.h"

namespace baton::engine {
namespace {

constexpr int64_t kFirstCudaWithBlockScales = 12090;

// What LibTorch's grouped kernel needs; otherwise it loops over the experts itself.
bool HasGroupedProduct(const v1::JobSpec& job, int major) {
  const v1::Moe& moe = job.model().moe();
  return job.precision().dtype() == v1::DTYPE_BF16 && (major == 9 || major == 10) &&
         job.model().hidden_size() % 8 == 0 && moe.expert_hidden_size() % 8 == 0 &&
         moe.num_experts() / job.parallelism().expert() < 1024;
}

}  // namespace

absl::StatusOr<GpuProducts> ChooseGpuProducts(const v1::JobSpec& job, int major, int minor,
                                              int64_t cuda_version) {
  using kernels::fp8::Experts;
  const v1::ExpertProduct wanted = job.training().expert_product();
  const bool insists = wanted == v1::EXPERT_PRODUCT_GROUPED;
  GpuProducts products;
  products.grouped = wanted != v1::EXPERT_PRODUCT_PER_EXPERT && HasGroupedProduct(job, major);
  if (insists && !products.grouped) {
    return absl::InvalidArgumentError(absl::StrCat(
        "training.expert_product: grouped needs compute capability 9 or 10, and the GPU has ",
        major, ".", minor, "; write `auto`"));
  }
  if (!job.precision().has_fp8()) return products;

  const fp8::Rules rules = fp8::RulesOf(job.precision().fp8());
  const kernels::fp8::Rule& weight = rules[fp8::kWeight];
  products.native_fp8 =
      kernels::fp8::HasNativeProducts(major, minor, weight.format, weight.tiles) &&
      (weight.tiles != kernels::fp8::Tiles::k128x128 || cuda_version >= kFirstCudaWithBlockScales);
  if (!products.grouped || !job.precision().fp8().experts()) return products;
  if (products.native_fp8 &&
      kernels::fp8::HasNativeGroupedProducts(major, rules[fp8::kGradient].format, weight.tiles)) {
    products.fp8_experts = Experts::kNativeGrouped;
  } else if (!products.native_fp8 || insists) {
    products.fp8_experts = Experts::kEmulated;
  } else {
    // Native and grouped exclude each other here, and only the job can ask for the latter.
    products.grouped = false;
  }
  return products;
}

}  // namespace baton::engine
