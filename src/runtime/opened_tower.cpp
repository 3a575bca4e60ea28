#include "runtime/opened_tower.h"

#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "runtime/drafting.h"

namespace ridge {
namespace {

OpenedTower open_file(const Model& model, const std::filesystem::path& path, bool is_required) {
  auto file = std::make_shared<const Checkpoint>(Checkpoint::open(path));
  Tower tower = load_tower_for(model, *file);
  return {std::move(tower), path, std::move(file), is_required};
}

}  // namespace

Tower load_tower_for(const Model& model, const Checkpoint& file) {
  constexpr std::string_view kRemedy = "use the mmproj file that was published with this model";
  Tower tower = load_tower(file);
  const std::string name = printable_path(file.path());
  if (!suits(tower, model.architecture)) {
    throw InputError("{} holds a {} vision tower, which no {} model takes; {}", name, tower.family, model.architecture,
                     kRemedy);
  }
  if (tower.row_width() != model.plan.images.width) {
    throw InputError("{} holds the vision tower of a model of width {}, and this one's is {}; {}", name,
                     tower.row_width(), model.plan.images.width, kRemedy);
  }
  return tower;
}

std::optional<OpenedTower> open_tower(const Checkpoint& checkpoint, const Model& model, const TowerSettings& settings,
                                      const MessageSink& note) {
  if (!settings.is_used || model.kind != ModelKind::Chat) return std::nullopt;
  if (!settings.file.empty()) return open_file(model, settings.file, true);

  std::optional<OpenedTower> found;
  Message first_failure;
  const auto attempt = [&](const std::function<OpenedTower()>& open) {
    if (found) return;
    const std::optional<Message> obstacle = obstacle_to([&] { found = open(); });
    if (obstacle && first_failure.empty()) first_failure = tower_left_out(*obstacle);
  };
  const std::filesystem::path& own = checkpoint.path();
  if (has_tower(checkpoint)) attempt([&] { return OpenedTower{load_tower_for(model, checkpoint), own}; });
  for (const std::filesystem::path& path : settings.nearby) attempt([&] { return open_file(model, path, false); });
  if (!found && !first_failure.empty()) note(first_failure);
  return found;
}

Message tower_left_out(const Message& reason) {
  return Message::format("the vision tower is left out, so the model reads no images: {}", reason);
}

}  // namespace ridge
