// What `python -m paddle_opencl tune` calls.

#include "compute/tuner/knobs.h"
#include "device/device.h"
#include "plugin/core/exports.h"
#include "plugin/core/registry.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {

// A line for each device: its file of knobs, its file of winners, and how many cases have raced on it.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_tuning() {
  return reply([] {
    std::string table;
    for (Device* device : visible_devices()) {
      table += fmt::format("{}\t{}\t{}\n", device->info().saved_file(".tuning").string(),
                           device->info().saved_file(".winners").string(), device->winners().claimed());
    }
    return table;
  });
}

// From now on, candidates race the first time that they meet a case.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_start_races() {
  return reply([] {
    for (Device* device : visible_devices()) device->winners().start_search();
    return "";
  });
}

// The text of a device's file of winners.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_winners(int device) {
  return reply([&] { return device_at(device).winners().text(); });
}

// A line for each knob that a search saves: its name, its value to start from, and 1 if it is searched. The others are
// those that the user has set by hand.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_knobs(int device) {
  return reply([&] {
    const std::vector<const Knob*> searched = compute::searched_knobs(device_at(device).capabilities());
    const Tuning usual, saved = parse_tuning(read_text(device_at(device).info().saved_file(".tuning")));
    std::string table;
    for (const Knob& knob : kKnobs) {
      const bool is_searched = std::ranges::count(searched, &knob) > 0;
      if (is_searched || saved.*knob.member != usual.*knob.member)
        table += fmt::format("{}\t{}\t{:d}\n", knob.name, (is_searched ? usual : saved).*knob.member, is_searched);
    }
    return table;
  });
}

// The winner among a knob's choices. `others` is the text of a file of knobs.
PADDLE_OPENCL_EXPORT Reply paddle_opencl_internal_race_knob(int device, const char* name, const char* others) {
  return reply([&] {
    const Context ctx(context_at(phi::CustomPlace(kDeviceType, device)));
    const auto* knob = std::ranges::find(kKnobs, name, &Knob::name);
    require(knob != kKnobs.end(), "there is no knob {}", name);
    return std::to_string(compute::race_knob(ctx, parse_tuning(others), *knob));
  });
}

}  // namespace paddle_opencl::plugin
