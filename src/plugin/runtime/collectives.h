#pragma once

#include "device/stream.h"

struct C_DeviceInterface;

namespace paddle_opencl::plugin {

void set_collective_callbacks(C_DeviceInterface& table);

// Grouped sends and receives enter their stream when the group ends, but Paddle records their events before that. So
// such an event is recorded again then, unless it has been forgotten.
void record_after_group(Stream& stream, Event& event);
void forget_event(Event& event);

// When the process ends.
void leave_groups();

}  // namespace paddle_opencl::plugin
