#ifndef BATON_DATA_STREAM_H_
#define BATON_DATA_STREAM_H_

#include <cstdint>

#include "baton/v1/checkpoint.pb.h"
#include "baton/v1/job.pb.h"

namespace baton::data {

// Changes to the training stream of a job under way: samples that are passed over, and new blends.

// The position of the sample that is trained on `count` samples after the first one at or after
// `position`.
int64_t Advance(const v1::StreamChanges& changes, int64_t position, int64_t count);

// Passes over the positions from `begin` up to `end` too.
void Skip(v1::StreamChanges& changes, int64_t begin, int64_t end);

// Starts a blend of `sources` where the checkpoint stands. One with the same content as a source of
// the checkpoint goes on where that was, whatever its place in the list; others start at 0.
v1::StreamChanges ChangeBlend(const v1::CheckpointManifest& manifest,
                              const v1::DataFingerprint& sources);

}  // namespace baton::data

#endif  // BATON_DATA_STREAM_H_
