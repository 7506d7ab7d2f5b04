#pragma once

#include <cstdint>

// Paddle has a pool for each stream, and hands a freed block out again at once, as that stream's work is in order. But
// `to_tensor` always takes from the first pool, and an op may read a tensor of any. These functions keep that safe once
// ops run on several streams of a device, and until then cost next to nothing.

namespace paddle_opencl {
class Stream;
}

namespace paddle_opencl::plugin {

void note_op_on(Stream& stream);
void note_collective_on(Stream& stream);
void note_use_on(Stream& stream, const void* address);
void forget_stream(Stream* stream);
// Makes a stream wait for the ops so far of all the others.
void wait_for_ops(Stream& stream);
// Of a block that has been freed into the pool of `owner`. It never throws.
bool other_streams_are_done_with(const void* block, int64_t bytes, const void* owner);

}  // namespace paddle_opencl::plugin
