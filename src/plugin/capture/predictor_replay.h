#pragma once

namespace paddle_opencl::plugin {

// The attribute with which a pass marks the inputs of a program whose runs may be replayed.
inline constexpr const char* kReplayable = "opencl_replayable";

// From now on, a predictor that meets the same shapes again records its run, and later only replays it.
void replay_predictors();

}  // namespace paddle_opencl::plugin
