#include "plugin/capture/recorded_run.h"

#include "compute/copy/copy.h"
#include "plugin/core/side_streams.h"

namespace paddle_opencl::plugin {
namespace {

// For each predictor. One that needs more memory is bound by its kernels, not by the host.
constexpr int64_t kMostBytes = 256 << 20;

int64_t bytes_of(In tensor) { return tensor.numel() * static_cast<int64_t>(phi::SizeOf(tensor.dtype())); }

// Whether an input's handle alone has its storage, as after copy_from_cpu(). A plain Allocation is the caller's
// pointer.
bool owns_storage(In input) {
  const phi::Allocation& block = *input.Holder();
  return input.Holder().use_count() == 1 && input.offset() == 0 && typeid(block) != typeid(phi::Allocation) &&
         !is_pinned(block);
}

}  // namespace

Holder Workspace::take(const phi::CustomContext& paddle, int64_t bytes) {
  for (auto found = blocks_.lower_bound(bytes); found != blocks_.end() && found->first <= 8 * bytes + 4096; ++found) {
    if (found->second.use_count() == 1) return found->second;
  }
  if (bytes_ + bytes > kMostBytes) return nullptr;
  DenseTensor block;
  block.Resize({bytes});
  paddle.Alloc(&block, DataType::UINT8);
  bytes_ += bytes;
  holders_.insert(block.Holder().get());
  return blocks_.emplace(bytes, block.Holder())->second;
}

Holder Workspace::lend(const Holder& block) {
  const Holder loan(block.get(), [kept = block](phi::Allocation* /*same*/) mutable { kept.reset(); });
  loans_.emplace_back(loan, block.get());
  return loan;
}

bool Workspace::take_back(const Stream& stream) {
  return std::ranges::all_of(std::exchange(loans_, {}), [&](const auto& each) {
    const auto& [loan, block] = each;
    return loan.expired() && !is_pinned(*block) &&
           other_streams_are_done_with(block->ptr(), static_cast<int64_t>(block->size()), &stream);
  });
}

RecordedRun::Place::Place(In tensor)
    : location(locate(tensor.data())),
      holder(tensor.Holder()),
      meta(tensor.dtype(), tensor.dims(), tensor.layout(), tensor.offset()) {}

RecordedRun::RecordedRun(const phi::CustomContext& paddle, Workspace& workspace)
    : Capture(stream_of(paddle).device()), paddle_(paddle), workspace_(workspace) {}

bool RecordedRun::is_plain(In tensor) {
  return tensor.has_allocation() && on_device(tensor) && tensor.numel() > 0 && tensor.lod().empty() &&
         tensor.meta().is_contiguous();
}

bool RecordedRun::record(const Tensors& inputs, const std::function<Tensors()>& run) {
  const Context ctx(paddle_);
  for (DenseTensor* input : inputs) {
    const Holder block = owns_storage(*input) ? input->Holder() : workspace_.take(paddle_, bytes_of(*input));
    if (block == nullptr) {
      restore(inputs);
      run();
      return false;
    }
    originals_.push_back(*input);
    if (block != input->Holder()) {
      input->clear();
      input->ResetHolder(block);
      ctx.assign(input, originals_.back());
    }
    note_use(block);
    inputs_.emplace_back(*input);
  }
  Tensors outputs;
  start(false);
  try {
    outputs = run();
  } catch (...) {
    give_up();
    restore(inputs);
    throw;
  }
  if (host_has_drawn() || !std::ranges::all_of(outputs, [](const DenseTensor* each) { return is_plain(*each); }))
    give_up();
  restore(inputs);
  if (given_up_) return false;
  for (const DenseTensor* output : outputs) {
    note_use(output->Holder());
    outputs_.emplace_back(*output);
  }
  finish();
  return true;
}

void RecordedRun::run(const Tensors& inputs, const Tensors& outputs, bool lends) {
  const Context ctx(paddle_);
  for (size_t i = 0; i < inputs.size(); ++i)
    compute::copy_bytes(ctx, inputs_[i].location, locate(inputs[i]->data()), bytes_of(*inputs[i]));
  replay(ctx.stream());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [location, holder, meta] = outputs_[i];
    if (const Holder block = holder.lock(); lends && workspace_.has(block)) {
      *outputs[i] = DenseTensor(workspace_.lend(block), meta);
      continue;
    }
    DenseTensor fresh;
    const phi::DenseTensorMeta compact(meta.dtype, meta.dims, meta.layout);
    fresh.set_meta(compact);
    paddle_.Alloc(&fresh, fresh.dtype());
    compute::copy_bytes(ctx, locate(fresh.data()), location, bytes_of(fresh));
    *outputs[i] = fresh;
  }
}

Holder RecordedRun::allocate(int64_t bytes) {
  Holder block = workspace_.take(paddle_, bytes);
  if (block == nullptr) give_up();
  return block;
}

void RecordedRun::give_up() {
  if (!std::exchange(given_up_, true)) abandon();
}

void RecordedRun::restore(const Tensors& inputs) {
  for (size_t i = 0; i < originals_.size(); ++i) *inputs[i] = originals_[i];
  originals_.clear();
}

}  // namespace paddle_opencl::plugin
