// An Oclgrind plugin that says how a GPU's memory would see a kernel. 32 neighbouring work-items make a warp, and their
// nth runs of one instruction since the last barrier make a request. For each launch it adds to the file WARPS_LOG:
//
//   kernel  name groups instructions issued
//   access  global|local load|store width useful cost lines...
//
// `issued` counts the instructions as if all of a warp's work-items ran each. For global memory, `useful` is the
// distinct bytes of each request, and `cost` the bytes of its 32-byte sectors. For local memory they are the cycles
// without and with conflicts in 32 banks of 4 bytes. `lines` are those of the source, from the innermost function out.

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Instructions.h>
#include <oclgrind/Context.h>
#include <oclgrind/Kernel.h>
#include <oclgrind/KernelInvocation.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>
#include <oclgrind/Program.h>
#include <oclgrind/WorkItem.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>

namespace {

using oclgrind::KernelInvocation;
using oclgrind::Memory;
using oclgrind::WorkGroup;
using oclgrind::WorkItem;

constexpr size_t kWarp = 32, kSector = 32, kBanks = 32, kWord = 4;

struct Access {
  size_t lane, address, size;
};
using Request = std::vector<Access>;

struct Site {
  const llvm::Instruction* instruction;
  bool local, store;
  friend auto operator<=>(const Site&, const Site&) = default;
};

// The distinct units of so many bytes that the lanes from `first` up to `end` touch.
std::vector<size_t> touched(const Request& request, size_t unit, size_t first = 0, size_t end = kWarp) {
  std::vector<size_t> units;
  for (const auto& [lane, address, size] : request) {
    if (lane < first || lane >= end) continue;
    for (size_t at = address / unit; at <= (address + size - 1) / unit; ++at) units.push_back(at);
  }
  std::ranges::sort(units);
  units.erase(std::ranges::unique(units).begin(), units.end());
  return units;
}

struct Tally {
  size_t width = 0, useful = 0, cost = 0;

  void add_global(const Request& request) {
    useful += touched(request, 1).size();
    cost += touched(request, kSector).size() * kSector;
  }

  // Wide accesses are served a part of the warp at a time.
  void add_local(const Request& request) {
    const size_t lanes = std::clamp<size_t>(kBanks * kWord / request[0].size, 1, kWarp);
    for (size_t first = 0; first < kWarp; first += lanes) {
      std::array<size_t, kBanks> depth{};
      for (const size_t word : touched(request, kWord, first, first + lanes)) ++depth[word % kBanks];
      const size_t cycles = std::ranges::max(depth);
      useful += cycles > 0 ? 1 : 0;
      cost += cycles;
    }
  }
};

class Warps final : public oclgrind::Plugin {
 public:
  using Plugin::Plugin;
  bool isThreadSafe() const override { return false; }

  void kernelBegin(const KernelInvocation* launch) override {
    warps_.assign((launch->getLocalSize().x + kWarp - 1) / kWarp, {});
    tallies_.clear();
    groups_ = instructions_ = issued_ = 0;
  }

  void instructionExecuted(const WorkItem* item, const llvm::Instruction* instruction,
                           const oclgrind::TypedValue& /*result*/) override {
    const size_t id = item->getLocalID().x;
    if (instruction->isTerminator()) ++warps_[id / kWarp].blocks[instruction->getParent()][id % kWarp];
  }

  using Plugin::memoryLoad, Plugin::memoryStore;
  void memoryLoad(const Memory* memory, const WorkItem* item, size_t address, size_t size) override {
    record(memory, item, address, size, false);
  }
  void memoryStore(const Memory* memory, const WorkItem* item, size_t address, size_t size,
                   const uint8_t* /*data*/) override {
    record(memory, item, address, size, true);
  }

  void workGroupBarrier(const WorkGroup* /*group*/, uint32_t /*flags*/) override { settle(); }

  void workGroupComplete(const WorkGroup* /*group*/) override {
    settle();
    ++groups_;
  }

  void kernelEnd(const KernelInvocation* launch) override {
    const char* path = std::getenv("WARPS_LOG");
    if (path == nullptr) return;
    std::ofstream log(path, std::ios::app);
    log << "kernel\t" << launch->getKernel()->getName() << '\t' << groups_ << '\t' << instructions_ << '\t' << issued_
        << '\n';
    for (const auto& [site, tally] : tallies_) {
      log << "access\t" << (site.local ? "local\t" : "global\t") << (site.store ? "store\t" : "load\t") << tally.width
          << '\t' << tally.useful << '\t' << tally.cost;
      for (const llvm::DILocation* at = site.instruction->getDebugLoc().get(); at != nullptr; at = at->getInlinedAt()) {
        if (const char* line = launch->getKernel()->getProgram()->getSourceLine(at->getLine())) log << '\t' << line;
      }
      log << '\n';
    }
  }

 private:
  using ByLane = std::array<uint32_t, kWarp>;
  struct Runs {
    ByLane count{};
    std::vector<Request> requests;
  };
  struct Warp {
    std::map<Site, Runs> sites;
    std::unordered_map<const llvm::BasicBlock*, ByLane> blocks;
  };
  struct LatestStore {
    Access* access = nullptr;
    const llvm::DILocation* line = nullptr;
    size_t item = 0;
  };

  void record(const Memory* memory, const WorkItem* item, size_t address, size_t size, bool store) {
    const unsigned space = memory->getAddressSpace();
    if (space != oclgrind::AddrSpaceGlobal && space != oclgrind::AddrSpaceLocal) return;
    const size_t id = item->getLocalID().x;
    const Access access{.lane = id % kWarp, .address = address, .size = size};
    const llvm::Instruction* instruction = item->getCurrentInstruction();
    if (store && continues_store(instruction, id, access)) return;
    Runs& runs = warps_[id / kWarp].sites[{instruction, space == oclgrind::AddrSpaceLocal, store}];
    const uint32_t nth = runs.count[access.lane]++;
    if (nth == runs.requests.size()) runs.requests.emplace_back();
    Access& added = runs.requests[nth].emplace_back(access);
    latest_ = {.access = store ? &added : nullptr, .line = instruction->getDebugLoc().get(), .item = id};
  }

  // Oclgrind cuts the store of a vector that was made of elements into stores of those, which a GPU does not.
  bool continues_store(const llvm::Instruction* instruction, size_t id, Access access) const {
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(instruction);
    const auto* element =
        store != nullptr ? llvm::dyn_cast<llvm::GetElementPtrInst>(store->getPointerOperand()) : nullptr;
    const auto& [before, line, item] = latest_;
    if (element == nullptr || element->getNumIndices() < 2 || before == nullptr || item != id ||
        line != instruction->getDebugLoc().get() || access.address - before->address > before->size) {
      return false;
    }
    before->size = std::max(before->size, access.address + access.size - before->address);
    return true;
  }

  // Adds up what the warps have done since the last barrier.
  void settle() {
    latest_ = {};
    for (Warp& warp : warps_) {
      for (const auto& [site, runs] : warp.sites) {
        Tally& tally = tallies_[site];
        tally.width = runs.requests[0][0].size;
        for (const Request& request : runs.requests) site.local ? tally.add_local(request) : tally.add_global(request);
      }
      for (const auto& [block, counts] : warp.blocks) {
        const size_t size = block->sizeWithoutDebug();
        instructions_ += size * std::accumulate(counts.begin(), counts.end(), size_t{0});
        issued_ += size * kWarp * std::ranges::max(counts);
      }
      warp = {};
    }
  }

  size_t groups_ = 0, instructions_ = 0, issued_ = 0;
  LatestStore latest_;
  std::vector<Warp> warps_;
  std::map<Site, Tally> tallies_;
};

std::map<oclgrind::Context*, Warps>& plugins() {
  static auto* all = new std::map<oclgrind::Context*, Warps>;
  return *all;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): Oclgrind looks for these names
extern "C" __attribute__((visibility("default"))) bool initializePlugins(oclgrind::Context* context) {
  context->registerPlugin(&plugins().try_emplace(context, context).first->second);
  return true;
}

extern "C" __attribute__((visibility("default"))) void releasePlugins(oclgrind::Context* context) {
  context->unregisterPlugin(&plugins().at(context));
  plugins().erase(context);
}
// NOLINTEND(readability-identifier-naming)
