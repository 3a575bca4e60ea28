#pragma once

// A request's place in a server's queue, and then its hold on a model.

#include <chrono>
#include <memory>
#include <optional>

#include "runtime/model_slots.h"

namespace ridge {

// A model is not unloaded while a booking holds it, or while it writes a reply. One thread may use it at a time.
class Booking {
 public:
  ~Booking();
  Booking(const Booking&) = delete;
  Booking& operator=(const Booking&) = delete;

  // Once. `keep_alive` replaces the recipe's until the model expires.
  void ask_for(SharedRecipe recipe, std::optional<double> keep_alive);

  // True once it holds the model. Throws Error if that cannot be loaded, and Interrupted if the server is stopping.
  bool wait(std::chrono::milliseconds patience);

  // While it holds the model. They throw InputError if that is of another kind.
  Generator& generator() const;
  Embedder& embedder(ModelKind kind) const;

  // Hands the request to the model, and lets go of that. Null if the model must first be loaded with a longer context:
  // wait and try again. Throws as Generator::generate does, or Interrupted.
  std::unique_ptr<Reply> generate(const Request& request);

 private:
  friend class ModelSet;
  explicit Booking(ModelSlots& slots) : slots_(slots) { ++slots_.bookings; }

  bool waits_for_context(uint64_t prompt_tokens, uint32_t max_tokens);
  void join_line();
  void let_go();

  ModelSlots& slots_;
  SharedRecipe recipe_;
  ModelSlot* slot_ = nullptr;  // valid only while the claim waits or is granted
  ModelClaim claim_;
  bool is_counted_ = true;
};

}  // namespace ridge
