#include "plugin/runtime/collectives.h"

#include <atomic>
#include <random>

#include "plugin/core/exports.h"
#include "plugin/core/side_streams.h"
#include "plugin/distributed/communicator.h"
#include "plugin/paddle_private/graph_contexts.h"
#include "plugin/runtime/callback_tools.h"

namespace paddle_opencl::plugin {
namespace {

using compute::DType;

constexpr size_t kNameBytes = 16;

DType dtype_of(C_DataType type) {
  constexpr auto kTypes =
      std::to_array({DType::kBool, DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64, DType::kInt8,
                     DType::kInt16, DType::kInt32, DType::kInt64, DType::kFloat16, DType::kFloat32, DType::kFloat64,
                     DType::kBFloat16, DType::kComplex64, DType::kComplex128});
  require(type >= BOOL && type <= COMPLEX128, "ranks cannot exchange this dtype");
  return kTypes.at(type - BOOL);
}

thread_local bool sums_are_averages = false;

Reduction reduction(C_CCLReduceOp how) {
  return how == SUM && sums_are_averages ? Reduction::kAverage : static_cast<Reduction>(how);
}

Region region(const void* address, size_t count, C_DataType type) {
  return {address, static_cast<int64_t>(count) * size_of(dtype_of(type))};
}

// Paddle knows of a new group only after the call that makes it.
std::atomic<bool> has_new_group = false;

Communicator& group_of(C_CCLComm handle) {
  if (has_new_group.exchange(false)) complete_graph_contexts();
  return *reinterpret_cast<Communicator*>(handle);
}

Stream& given(C_Stream handle) {
  Stream& stream = *reinterpret_cast<Stream*>(handle);
  note_collective_on(stream);
  return stream;
}

template <bool Sends, class Data = void>
C_Status move(Data* data, size_t count, C_DataType type, size_t peer, C_CCLComm group, C_Stream stream) {
  return guarded(
      [&] { group_of(group).transfer(given(stream), region(data, count, type), static_cast<int>(peer), Sends); });
}

C_Status all_to_all(const void** from, const size_t* from_counts, const C_DataType* from_types, void** to,
                    const size_t* to_counts, const C_DataType* to_types, size_t rank, size_t ranks, C_CCLComm group,
                    C_Stream stream) {
  for (size_t step = 0; step < ranks; ++step) {
    const size_t peer = (rank + step) % ranks;  // its own copy comes first, as that would break the row
    move<true>(from[peer], from_counts[peer], from_types[peer], peer, group, stream);
    move<false>(to[peer], to_counts[peer], to_types[peer], peer, group, stream);
  }
  return C_SUCCESS;
}

void set_group_callbacks(C_DeviceInterface& table) {
  table.xccl_get_unique_id_size = [](size_t* size) { return guarded([&] { *size = kNameBytes; }); };
  table.xccl_get_unique_id = [](C_CCLRootId* id) {
    return guarded([&] {
      std::random_device random;
      fmt::format_to_n(static_cast<char*>(id->data), kNameBytes, "{:08x}{:08x}", random(), random());
    });
  };
  table.xccl_comm_init_rank = [](size_t ranks, C_CCLRootId* id, size_t rank, C_CCLComm* group) {
    return guarded([&] {
      const std::string name = "opencl/" + std::string(static_cast<const char*>(id->data), id->sz);
      *group = reinterpret_cast<C_CCLComm>(new Communicator(name, static_cast<int>(rank), static_cast<int>(ranks)));
      has_new_group = true;
    });
  };
  table.xccl_destroy_comm = [](C_CCLComm) { return C_SUCCESS; };
  table.xccl_group_start = table.xccl_group_end = [] { return C_SUCCESS; };
}

}  // namespace

void set_collective_callbacks(C_DeviceInterface& table) {
  set_group_callbacks(table);
  table.xccl_send = move<true>;
  table.xccl_recv = move<false>;
  table.xccl_all_to_all = all_to_all;
  table.xccl_all_reduce = [](void* from, void* to, size_t count, C_DataType type, C_CCLReduceOp how, C_CCLComm group,
                             C_Stream stream) {
    return guarded([&] {
      group_of(group).reduce(given(stream), region(from, count, type), region(to, count, type), dtype_of(type),
                             reduction(how), std::nullopt);
    });
  };
  table.xccl_reduce = [](void* from, void* to, size_t count, C_DataType type, C_CCLReduceOp how, size_t root,
                         C_CCLComm group, C_Stream stream) {
    return guarded([&] {
      const size_t kept = std::cmp_equal(root, group_of(group).rank()) ? count : 0;
      group_of(group).reduce(given(stream), region(from, count, type), region(to, kept, type), dtype_of(type),
                             reduction(how), static_cast<int>(root));
    });
  };
  table.xccl_reduce_scatter = [](void* from, void* to, size_t count, C_DataType type, C_CCLReduceOp how,
                                 C_CCLComm group, C_Stream stream) {
    return guarded([&] {
      group_of(group).reduce_scatter(given(stream), region(from, count * group_of(group).size(), type),
                                     region(to, count, type), dtype_of(type), reduction(how));
    });
  };
  table.xccl_broadcast = [](void* data, size_t count, C_DataType type, size_t root, C_CCLComm group, C_Stream stream) {
    return guarded(
        [&] { group_of(group).broadcast(given(stream), region(data, count, type), static_cast<int>(root)); });
  };
  table.xccl_all_gather = [](void* from, void* to, size_t count, C_DataType type, C_CCLComm group, C_Stream stream) {
    return guarded([&] {
      group_of(group).all_gather(given(stream), region(from, count, type),
                                 region(to, count * group_of(group).size(), type));
    });
  };
}

// Paddle refuses to pass an average on, so the Python package asks for a sum while this is set.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_average(int on) {
  sums_are_averages = on != 0;
  return {.text = "", .failed = false};
}

void leave_groups() { Communicator::leave_all(); }

}  // namespace paddle_opencl::plugin
