#pragma once

#include <gtest/gtest.h>

#include <map>

#include "plain_target.h"

namespace paddle_opencl {

// Holds each launch to the ranges that it declares. While it runs, all else in its buffers is NaN, which a stray read
// takes into the result. Afterwards only what it may write may have changed.
class AuditedTarget : public PlainTarget {
 public:
  void submit(const Launch& launch) const override {
    const std::map<cl_mem, Audit> audits = start(launch.arguments);
    PlainTarget::submit(launch);
    for (const auto& [buffer, audit] : audits) {
      Bytes found = contents(buffer);
      Bytes allowed = audit.masked;
      Bytes restored = audit.original;
      for (const BufferRange& range : audit.written) {
        copy_range(range, found, allowed);
        copy_range(range, found, restored);
      }
      const auto stray = std::ranges::mismatch(found, allowed).in1;
      EXPECT_TRUE(stray == found.end()) << "a launch wrote byte " << stray - found.begin() << " of " << found.size();
      stream().upload({.buffer = buffer}, restored.data(), std::ssize(restored));
    }
  }

 private:
  using Bytes = std::vector<uint8_t>;

  struct Audit {
    Bytes original, masked;
    std::vector<BufferRange> written;
  };

  static void copy_range(const BufferRange& range, const Bytes& from, Bytes& to) {
    const int64_t end = std::min(range.offset + range.bytes, std::ssize(from));
    if (range.offset < end) std::copy(from.begin() + range.offset, from.begin() + end, to.begin() + range.offset);
  }

  Bytes contents(cl_mem buffer) const {
    Bytes bytes(cl::Buffer(buffer, true).getInfo<CL_MEM_SIZE>());
    stream().download(bytes.data(), {.buffer = buffer}, std::ssize(bytes));
    return bytes;
  }

  std::map<cl_mem, Audit> start(const Arguments& arguments) const {
    std::map<cl_mem, Audit> audits;
    for (const Arguments::Entry& entry : arguments.entries()) {
      const BufferRange range = arguments.range(entry);
      if (range.buffer == nullptr) continue;
      Audit& audit = audits[range.buffer];
      if (audit.original.empty()) {
        audit.original = contents(range.buffer);
        audit.masked.assign(audit.original.size(), UINT8_MAX);
      }
      copy_range(range, audit.original, audit.masked);
      if (entry.kind == Arguments::Kind::kWritten) audit.written.push_back(range);
    }
    for (const auto& [buffer, audit] : audits)
      stream().upload({.buffer = buffer}, audit.masked.data(), std::ssize(audit.masked));
    return audits;
  }
};

}  // namespace paddle_opencl
