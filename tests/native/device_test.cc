#include "device/device.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "device/program_cache.h"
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
  EXPECT_THAT([] { build_kernel(device_at(0), {.kernel_name = "k", .text = "kernel void k() { no_such_name; }"}); },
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

}  // namespace
}  // namespace paddle_opencl
