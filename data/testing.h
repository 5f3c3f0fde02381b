#ifndef BATON_DATA_TESTING_H_
#define BATON_DATA_TESTING_H_

#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "base/testing.h"
#include "data/corpus.h"

namespace baton::data {

using Tokens = std::vector<int64_t>;

inline Tokens Count(int64_t begin, int64_t end) {
  Tokens tokens(end - begin);
  std::iota(tokens.begin(), tokens.end(), begin);
  return tokens;
}

// Each value as `width` little-endian bytes.
inline std::string Pack(const std::vector<int64_t>& values, int width) {
  std::string bytes;
  for (const int64_t& value : values) bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

inline std::string MegatronIndex(int type, const std::vector<int64_t>& lengths,
                                 const std::vector<int64_t>& offsets,
                                 const std::vector<int64_t>& boundaries) {
  return std::string("MMIDIDX\0\0", 9) + Pack({1}, 8) + Pack({type}, 1) +
         Pack({std::ssize(lengths), std::ssize(boundaries)}, 8) + Pack(lengths, 4) +
         Pack(offsets, 8) + Pack(boundaries, 8);
}

class DataTest : public ::testing::Test {
 protected:
  // One sequence a document. Returns the prefix.
  std::string WriteTokens(const std::string& name, const std::vector<Tokens>& documents,
                          int type = 4, int width = 4) {
    std::string bin;
    std::vector<int64_t> lengths;
    std::vector<int64_t> offsets;
    for (const Tokens& document : documents) {
      lengths.push_back(std::ssize(document));
      offsets.push_back(std::ssize(bin));
      bin += Pack(document, width);
    }
    scratch_.Write(name + ".bin", bin);
    scratch_.Write(name + ".idx",
                   MegatronIndex(type, lengths, offsets, Count(0, std::ssize(documents) + 1)));
    return scratch_.Path(name);
  }

  // `settings` is a v1::Data in text format, without sources.
  static v1::Data Data(const std::vector<std::string>& paths, const std::string& settings) {
    auto data = testing::ParseProto<v1::Data>(settings);
    for (const std::string& path : paths) data.add_sources()->set_path(path);
    return data;
  }

  static absl::StatusOr<std::unique_ptr<Corpus>> Open(const v1::Data& data,
                                                      int32_t vocab_size = 100'000) {
    return Corpus::Open(data, /*seed=*/1234, vocab_size);
  }

  testing::ScratchDirectory scratch_;
};

}  // namespace baton::data

#endif  // BATON_DATA_TESTING_H_
