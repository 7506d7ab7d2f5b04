#include "compute/formula/formula.h"

#include <deque>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "compute/formula/parser.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

struct Trees {
  std::shared_mutex mutex;
  std::deque<std::unique_ptr<std::string>> texts;
  std::deque<Tree> all;
  std::unordered_map<std::string_view, const Tree*> by_text;
};

Trees& trees() {
  static auto* store = new Trees;
  return *store;
}

const Tree* tree_of(std::string_view text) {
  Trees& store = trees();
  {
    const std::shared_lock lock(store.mutex);
    if (const auto found = store.by_text.find(text); found != store.by_text.end()) return found->second;
  }
  auto kept = std::make_unique<std::string>(text);
  Tree tree = parse(*kept);
  const std::scoped_lock lock(store.mutex);
  const std::string_view key = *store.texts.emplace_back(std::move(kept));
  return store.by_text.emplace(key, &store.all.emplace_back(std::move(tree))).first->second;
}

}  // namespace

Formula::Formula(std::string_view text) : tree_(text.empty() ? nullptr : tree_of(text)) {}

Formula::Formula(std::string_view file, std::string_view name) : Formula(parse(file, name)) {}

const Tree& Formula::tree() const {
  require(!empty(), "the formula is empty");
  return *tree_;
}

Formula::Formula(Tree tree) {
  const std::scoped_lock lock(trees().mutex);
  tree_ = &trees().all.emplace_back(std::move(tree));
}

}  // namespace paddle_opencl::compute
