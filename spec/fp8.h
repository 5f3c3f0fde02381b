#ifndef BATON_SPEC_FP8_H_
#define BATON_SPEC_FP8_H_

#include "baton/v1/job.pb.h"
#include "parameters/declaration.h"

namespace baton::spec {

// Whether `job` trains with 8-bit operands in the products with `parameter`.
bool InFp8(const v1::JobSpec& job, const ParameterDeclaration& parameter);

}  // namespace baton::spec

#endif  // BATON_SPEC_FP8_H_
