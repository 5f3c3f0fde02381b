#include "metrics/exporter.h"

#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "metrics/families.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"

namespace baton::metrics {
namespace {

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(std::function<Snapshot()> take_snapshot)
      : take_snapshot_(std::move(take_snapshot)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    return ToFamilies(take_snapshot_());
  }

 private:
  const std::function<Snapshot()> take_snapshot_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Exporter>> Exporter::Start(const Address& address,
                                                          std::function<Snapshot()> take_snapshot) {
  RETURN_IF_ERROR(CheckCanListen(address));
  auto exporter = absl::WrapUnique(new Exporter());
  exporter->collector_ = std::make_shared<Collector>(std::move(take_snapshot));
  try {
    exporter->exposer_ = std::make_unique<prometheus::Exposer>(address.ToString());
  } catch (const std::exception& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address.ToString(), ": ", error.what()));
  }
  exporter->exposer_->RegisterCollectable(exporter->collector_);
  exporter->address_ = {address.host, exporter->exposer_->GetListeningPorts().front()};
  return exporter;
}

Exporter::Exporter() = default;
Exporter::~Exporter() = default;

}  // namespace baton::metrics
