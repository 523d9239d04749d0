#include "pipeline/engine_group.hpp"

#include <algorithm>
#include <mutex>

namespace ringstream {
namespace {

/// Held by each of a member's workers, so that its use count tells how many there are.
using Membership = std::shared_ptr<const std::shared_ptr<Engine>>;

class EngineGroup final : public Engine {
 public:
  explicit EngineGroup(std::vector<std::shared_ptr<Engine>> members) : members_(std::move(members)) {
    for (const auto& member : members_) memberships_.push_back(std::make_shared<const std::shared_ptr<Engine>>(member));
  }

  [[nodiscard]] const std::shared_ptr<Engine>& first() const { return members_.front(); }

  /// As the setting is written: "cuda:0,1" or "cpu,cpu".
  [[nodiscard]] std::string device() const override {
    std::string names = first()->device();
    for (const auto& member : std::span(members_).subspan(1)) {
      const std::string name = member->device();
      names += "," + name.substr(name.find(':') + 1);
    }
    return names;
  }

  [[nodiscard]] std::string description() const override {
    std::string text = first()->description();
    for (const auto& member : std::span(members_).subspan(1)) text += "; " + member->description();
    return text;
  }

  [[nodiscard]] Memory memory() const override { return first()->memory(); }

  /// Of the fullest card, which is the one that will run out.
  [[nodiscard]] std::optional<DeviceMemory> memory_use() const override {
    std::optional<DeviceMemory> fullest;
    for (const auto& member : members_) {
      const std::optional<DeviceMemory> use = member->memory_use();
      if (use && (!fullest || use->total - use->used < fullest->total - fullest->used)) fullest = use;
    }
    return fullest;
  }

  [[nodiscard]] std::size_t useful_workers() const override { return members_.size() * first()->useful_workers(); }
  [[nodiscard]] std::size_t useful_batch(const Plan& plan) const override { return first()->useful_batch(plan); }

  void prepare(const std::shared_ptr<const Plan>& plan, DataType type) override {
    for (const auto& member : members_) member->prepare(plan, type);
  }

  std::unique_ptr<Worker> make_worker() override {
    const Membership member = join_least_used();
    return std::make_unique<ForwardingWorker>((*member)->make_worker(), member);
  }

  /// All cards share one pool of pinned memory.
  Buffer allocate_input(std::size_t bytes) override { return first()->allocate_input(bytes); }
  std::shared_ptr<void> pin_input(Bytes memory) override { return first()->pin_input(memory); }

 private:
  Membership join_least_used() {
    const std::scoped_lock lock(mutex_);
    return *std::ranges::min_element(memberships_, {}, [](const Membership& member) { return member.use_count(); });
  }

  const std::vector<std::shared_ptr<Engine>> members_;
  std::mutex mutex_;
  std::vector<Membership> memberships_;
};

}  // namespace

std::shared_ptr<Engine> group_engines(std::vector<std::shared_ptr<Engine>> members) {
  if (members.size() == 1) return members.front();
  return std::make_shared<EngineGroup>(std::move(members));
}

std::shared_ptr<Engine> single_engine(const std::shared_ptr<Engine>& engine) {
  const auto* group = dynamic_cast<const EngineGroup*>(engine.get());
  return group != nullptr ? group->first() : engine;
}

}  // namespace ringstream
