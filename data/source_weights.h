#ifndef BATON_DATA_SOURCE_WEIGHTS_H_
#define BATON_DATA_SOURCE_WEIGHTS_H_

#include <vector>

#include "baton/v1/job.pb.h"

namespace baton::data {

inline std::vector<double> SourceWeights(const v1::Data& data) {
  std::vector<double> weights;
  for (const v1::DataSource& source : data.sources()) {
    weights.push_back(source.has_weight() ? source.weight() : 1);
  }
  return weights;
}

}  // namespace baton::data

#endif  // BATON_DATA_SOURCE_WEIGHTS_H_
