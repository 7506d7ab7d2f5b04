#include "device/device.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <numeric>
#include <thread>

#include "compute/map/map.h"
#include "device/memory/pinned.h"
#include "device/program/program_cache.h"
#include "plain_target.h"

namespace paddle_opencl {
namespace {

using compute::DType;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

TEST(Discovery, HidesCpusBesideAGpuUnlessAsked) {
  const std::vector<DeviceInfo> all{{.kind = DeviceKind::kDiscreteGpu}, {.kind = DeviceKind::kIntegratedGpu}, {}};
  EXPECT_THAT(select_devices(all, std::nullopt), ElementsAre(0, 1));
  EXPECT_THAT(select_devices({{}, {}}, std::nullopt), ElementsAre(0, 1));
  EXPECT_THAT(select_devices(all, "2, 0,"), ElementsAre(2, 0));
  EXPECT_THAT(select_devices(all, "-1"), IsEmpty());
  EXPECT_THAT([&] { select_devices(all, "3"); }, ThrowsMessage<Error>(HasSubstr("below 3")));
  EXPECT_THAT([&] { select_devices(all, "1,1"); }, ThrowsMessage<Error>(HasSubstr("twice")));
}

TEST(PinnedBlocks, CarryMoreThanTheyHoldBothWays) {
  const PlainTarget target;
  std::vector<int32_t> sent(5'000'001);
  std::iota(sent.begin(), sent.end(), 0);
  const int64_t bytes = std::ssize(sent) * 4;
  const compute::Temporary memory = target.temporary(DType::kInt32, {std::ssize(sent) + 1});
  target.stream().synchronize();
  Queue queue(device_at(0));
  PinnedBlocks blocks(queue);
  blocks.upload({.buffer = memory.buffer, .offset = 4}, sent.data(), bytes);
  std::vector<int32_t> back(sent.size());
  blocks.download(back.data(), {.buffer = memory.buffer, .offset = 4}, bytes);
  EXPECT_TRUE(back == sent);
  EXPECT_TRUE(target.download<int32_t>(memory.sliced(0, 1, std::ssize(sent))) == sent);
}

TEST(Capabilities, OverridesOnlyTakeAway) {
  const Capabilities result =
      with_overrides({.work_group = 128, .buffer = 1 << 30}, "work_group=512, buffer = 2000000,float64=1");
  EXPECT_EQ(result.work_group, 128);
  EXPECT_EQ(result.buffer, 2000000);
  EXPECT_FALSE(result.float64);
}

TEST(Memory, MapsInteriorAddressesAndRefusesOthers) {
  auto* address = static_cast<char*>(allocate(device_at(0), 100));
  EXPECT_EQ(locate(address + 37, 63).offset, 37);
  EXPECT_EQ(locate(address + 37).buffer, locate(address).buffer);
  EXPECT_THAT([&] { locate(address + 37, 64); }, ThrowsMessage<Error>(HasSubstr("overrun")));
  deallocate(address);
  EXPECT_THAT([&] { locate(address); }, ThrowsMessage<Error>(HasSubstr("not on an OpenCL device")));
}

TEST(Stream, CopiesOverlappingRanges) {
  const PlainTarget target;
  const auto x = target.upload<int32_t>(DType::kInt32, {5}, {1, 2, 3, 4, 5});
  target.stream().copy({.buffer = x.buffer, .offset = 4}, {.buffer = x.buffer}, 16);
  EXPECT_THAT(target.download<int32_t>(x), ElementsAre(1, 1, 2, 3, 4));
}

TEST(Stream, LetsGoOfAnUploadsSourceAtOnce) {
  const PlainTarget target;
  std::vector<int32_t> values(1000, 7);
  const auto x = target.upload(DType::kInt32, {1000}, values);
  std::ranges::fill(values, 0);
  EXPECT_THAT(target.download<int32_t>(x), testing::Each(7));
}

TEST(Kernel, AFailedBuildCarriesTheDriversLog) {
  EXPECT_THAT(
      [] { Kernel::of(device_at(0), {.kernel_name = "k", .text = "kernel void k() { no_such_name; }"}).build(); },
      ThrowsMessage<Error>(HasSubstr("no_such_name")));
}

TEST(ProgramCache, ReturnsWhatWasStoredAndNothingDamaged) {
  const std::filesystem::path folder = testing::TempDir() + "programs-" + std::to_string(getpid());
  ProgramCache cache(folder);
  cache.store("key", ProgramCache::Binary(100, 1));
  EXPECT_EQ(cache.load("key"), ProgramCache::Binary(100, 1));
  EXPECT_EQ(cache.load("other key"), std::nullopt);
  std::filesystem::resize_file(*std::filesystem::directory_iterator(folder), 50);
  EXPECT_EQ(cache.load("key"), std::nullopt);
  std::filesystem::remove_all(folder);
}

TEST(ProgramCache, KeepsWithinItsLimit) {
  const std::filesystem::path folder = testing::TempDir() + "bounded-" + std::to_string(getpid());
  ProgramCache cache(folder, 10'000);
  for (int i = 0; i < 100; ++i) cache.store(std::to_string(i), ProgramCache::Binary(292, 1));
  EXPECT_THAT(std::distance(std::filesystem::directory_iterator(folder), {}),
              testing::AllOf(testing::Gt(25), testing::Le(33)));
  std::filesystem::remove_all(folder);
}

TEST(ProgramCache, LeavesNothingOnAFullDisk) {
  const std::filesystem::path folder = testing::TempDir() + "full-" + std::to_string(getpid());
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{.rlim_cur = 50, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  ProgramCache(folder).store("key", ProgramCache::Binary(100, 1));
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  std::filesystem::remove_all(folder);
}

TEST(Stream, ServesEightThreadsAndASecondStream) {
  const PlainTarget target;
  Stream* second = device_at(0).create_stream();
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int32_t i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      const auto x = target.upload<int32_t>(DType::kInt32, {2}, {0, 1});
      for (int step = 0; step < 100; ++step) compute::map(target, "x, step => x + step", {x, i}, {x});
      Event added;
      target.stream().record(added);
      second->wait(added);
      std::array<int32_t, 2> found{};
      second->download(found.data(), {.buffer = x.buffer}, sizeof(found));
      EXPECT_THAT(found, ElementsAre(100 * i, 100 * i + 1));
    });
  }
  threads.clear();
  device_at(0).destroy_stream(second);
}

}  // namespace
}  // namespace paddle_opencl
