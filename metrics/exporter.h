#ifndef BATON_METRICS_EXPORTER_H_
#define BATON_METRICS_EXPORTER_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "metrics/snapshot.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace baton::metrics {

// Serves /metrics over HTTP for as long as it lives.
class Exporter {
 public:
  // Each scrape calls `take_snapshot`, on one of the exporter's threads.
  static absl::StatusOr<std::unique_ptr<Exporter>> Start(const Address& address,
                                                         std::function<Snapshot()> take_snapshot);
  ~Exporter();

  // With the port really in use.
  const Address& address() const { return address_; }

 private:
  Exporter();

  Address address_;
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace baton::metrics

#endif  // BATON_METRICS_EXPORTER_H_
