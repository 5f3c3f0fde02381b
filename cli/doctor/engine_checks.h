#ifndef BATON_CLI_DOCTOR_ENGINE_CHECKS_H_
#define BATON_CLI_DOCTOR_ENGINE_CHECKS_H_

#include <optional>
#include <string>
#include <vector>

#include "baton/v1/doctor.pb.h"
#include "cli/doctor/finding.h"
#include "worker/agent/doctor_process.h"

// The checks that run in baton-engine.

namespace baton::cli {

struct SurveyedEngine {
  Finding finding;
  // Absent if the engine is of no use.
  std::optional<v1::EngineSurvey> survey = {};
};

// Also finds the engine, and sets `settings.run` to start it.
SurveyedEngine SurveyEngine(agent::DoctorSettings& settings);

// Runs the self-check of each job on the device with that index, which findings call `name`.
Findings CheckKernels(const agent::DoctorSettings& settings, const std::vector<v1::JobSpec>& jobs,
                      int device_index, const std::string& name);

// Forms a group on loopback, with a process for each index.
Finding CheckCollectives(const agent::DoctorSettings& settings, v1::Device device,
                         const std::vector<int>& device_indices);

}  // namespace baton::cli

#endif  // BATON_CLI_DOCTOR_ENGINE_CHECKS_H_
