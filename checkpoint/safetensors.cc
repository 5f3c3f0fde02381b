#include "checkpoint/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/git_lfs.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "simdjson.h"

namespace baton::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

constexpr int64_t kLengthBytes = sizeof(uint64_t);

// 0 for a type that Baton does not read.
int64_t ElementBytes(std::string_view dtype) {
  if (dtype == "F32") return 4;
  return dtype == "BF16" || dtype == "F16" ? 2 : 0;
}

float WidenFp16(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t magnitude = (half & 0x7fffU) << 13;
  if ((half & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | magnitude);
  // The product moves the exponent's bias from 15 to 127, and is exact for subnormals too.
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

bool ParseSizes(simdjson::dom::element entry, std::string_view key, std::vector<int64_t>& sizes) {
  simdjson::dom::array array;
  if (entry[key].get(array)) return false;
  for (const simdjson::dom::element element : array) {
    if (element.get(sizes.emplace_back()) || sizes.back() < 0) return false;
  }
  return true;
}

// Parses the JSON header of a file that has `data_size` bytes after it.
absl::StatusOr<std::vector<StoredTensor>> ParseHeader(std::string_view header, int64_t data_size) {
  simdjson::dom::parser parser;
  simdjson::dom::object entries;
  if (parser.parse(header.data(), header.size()).get(entries)) {
    return absl::DataLossError("its header is not a JSON object");
  }
  std::vector<StoredTensor> tensors;
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const auto [name, entry] : entries) {
    if (name == "__metadata__") continue;
    StoredTensor& tensor = tensors.emplace_back();
    std::string_view dtype;
    std::vector<int64_t> range;
    if (entry["dtype"].get(dtype) || !ParseSizes(entry, "shape", tensor.shape) ||
        !ParseSizes(entry, "data_offsets", range) || range.size() != 2 || range[0] > range[1]) {
      return absl::DataLossError(absl::StrCat(name, " has no valid dtype, shape or data_offsets"));
    }
    if (range[1] > data_size) {
      return absl::DataLossError(absl::StrCat("it is cut short: ", name, " ends ",
                                              range[1] - data_size, " bytes after the file"));
    }
    int64_t bytes = ElementBytes(dtype);
    bool overflow = false;
    // A size of 0 must not hide sizes whose product overflows.
    for (const int64_t size : tensor.shape) {
      overflow |= __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes);
    }
    if (std::ranges::count(tensor.shape, 0) > 0) bytes = 0;
    if (ElementBytes(dtype) != 0 && (overflow || bytes != range[1] - range[0])) {
      return absl::DataLossError(absl::StrCat("the ", range[1] - range[0], " bytes of ", name,
                                              " do not match its shape and dtype"));
    }
    tensor.name = name;
    tensor.dtype = dtype;
    tensor.file_offset = kLengthBytes + std::ssize(header) + range[0];
    ranges.emplace_back(range[0], range[1]);
  }

  std::ranges::sort(ranges);
  ranges.emplace_back(data_size, data_size);
  int64_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin != covered) return absl::DataLossError("its tensors overlap or leave a gap");
    covered = end;
  }
  return tensors;
}

}  // namespace

absl::StatusOr<std::vector<StoredTensor>> ListSafetensors(std::string_view start,
                                                          int64_t file_size) {
  if (std::ssize(start) < kLengthBytes) return absl::DataLossError("it has no header");
  return ParseHeader(start.substr(kLengthBytes), file_size - std::ssize(start));
}

absl::StatusOr<std::vector<StoredTensor>> ListSafetensors(const std::string& path,
                                                          FileSystem& files) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ReadableFile> file, files.Open(path));
  const std::string damaged = absl::StrCat(path, " is not a whole safetensors file");
  const auto failure = [&](std::string_view why) {
    return absl::DataLossError(absl::StrCat(damaged, ": ", why));
  };
  if (file->size() < kLengthBytes) return failure(absl::StrCat("it has ", file->size(), " bytes"));

  std::string start(kLengthBytes, '\0');
  RETURN_IF_ERROR(file->Read(0, kLengthBytes, start.data()));
  if (start == "version ") {
    return absl::InvalidArgumentError(absl::StrCat(
        path, " is a git-lfs pointer, not the weights; run `git lfs pull` in its folder"));
  }
  uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > std::min<uint64_t>(kMaxHeaderBytes, file->size() - kLengthBytes)) {
    return failure(absl::StrCat("its header claims ", length, " of its ", file->size(), " bytes"));
  }
  std::string header(length, '\0');
  RETURN_IF_ERROR(file->Read(kLengthBytes, std::ssize(header), header.data()));
  absl::StatusOr<std::vector<StoredTensor>> tensors =
      ParseHeader(header, file->size() - kLengthBytes - std::ssize(header));
  if (!tensors.ok()) return failure(tensors.status().message());
  return tensors;
}

absl::StatusOr<std::map<std::string, std::string>> ReadSafetensorsIndex(const std::string& path,
                                                                        FileSystem& files) {
  ASSIGN_OR_RETURN(const FileInfo info, files.Stat(path));
  if (info.size > kMaxHeaderBytes) {
    return absl::DataLossError(
        absl::StrCat(path, " is damaged: no index has as many as its ", info.size, " bytes"));
  }
  ASSIGN_OR_RETURN(const std::string text, files.ReadAll(path));
  if (text.starts_with(kLfsPointerStart)) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is ", kLfsPointer));
  }
  absl::Status damaged = absl::DataLossError(
      absl::StrCat(path, " is damaged: it is not JSON with a weight_map from tensors to files"));
  simdjson::dom::parser parser;
  simdjson::dom::object entries;
  if (parser.parse(text)["weight_map"].get(entries)) return damaged;
  std::map<std::string, std::string> weight_map;
  for (const auto [name, value] : entries) {
    std::string_view file;
    if (value.get(file)) return damaged;
    weight_map.emplace(name, file);
  }
  return weight_map;
}

bool IsReadableAsFloat(const StoredTensor& tensor) { return ElementBytes(tensor.dtype) != 0; }

absl::Status ReadAsFloat(const ReadableFile& file, const StoredTensor& tensor, int64_t first,
                         int64_t count, float* destination) {
  const int64_t width = ElementBytes(tensor.dtype);
  const int64_t offset = tensor.file_offset + first * width;
  if (tensor.dtype == "F32") return file.Read(offset, count * width, destination);

  constexpr int64_t kChunk = int64_t{1} << 19;
  std::vector<uint16_t> halves;
  for (int64_t done = 0; done < count; done += kChunk) {
    halves.resize(std::min(kChunk, count - done));
    RETURN_IF_ERROR(file.Read(offset + done * width, std::ssize(halves) * width, halves.data()));
    if (tensor.dtype == "F16") {
      std::ranges::transform(halves, destination + done, WidenFp16);
    } else {
      std::ranges::transform(halves, destination + done,
                             [](uint32_t half) { return std::bit_cast<float>(half << 16); });
    }
  }
  return absl::OkStatus();
}

std::string LayOutSafetensors(absl::Span<StoredTensor> tensors,
                              const std::map<std::string, std::string>& metadata) {
  std::string header = absl::StrCat(R"({"__metadata__":{)",
                                    absl::StrJoin(metadata, ",",
                                                  [](std::string* out, const auto& entry) {
                                                    absl::StrAppend(out, JsonQuote(entry.first),
                                                                    ":", JsonQuote(entry.second));
                                                  }),
                                    "}");
  int64_t data_size = 0;
  for (StoredTensor& tensor : tensors) {
    int64_t bytes = tensor.dtype == "I64" ? 8 : ElementBytes(tensor.dtype);
    for (const int64_t size : tensor.shape) bytes *= size;
    absl::StrAppendFormat(&header, R"(,%s:{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]})",
                          JsonQuote(tensor.name), tensor.dtype, absl::StrJoin(tensor.shape, ","),
                          data_size, data_size + bytes);
    tensor.file_offset = data_size;
    data_size += bytes;
  }
  header += '}';
  // Padding aligns the data for readers that map the file.
  header.append((kLengthBytes - header.size() % kLengthBytes) % kLengthBytes, ' ');

  const uint64_t length = header.size();
  header.insert(0, reinterpret_cast<const char*>(&length), kLengthBytes);
  for (StoredTensor& tensor : tensors) tensor.file_offset += std::ssize(header);
  return header;
}

}  // namespace baton::checkpoint
