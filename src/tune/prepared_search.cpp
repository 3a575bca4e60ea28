#include "tune/prepared_search.h"

namespace ridge {

PreparedSearch::PreparedSearch(Build build, Instruments* instruments)
    : search_(std::async(std::launch::async, [this, build = std::move(build), instruments] {
        std::unique_ptr<VariantSearch> search = build();
        if (instruments == nullptr || !wanted_) return search;
        compile_candidates(*instruments, *search, 0, search->compile_requests().size(), [this](double fraction) {
          fraction_compiled_ = fraction;
          return wanted_.load();
        });
        return search;
      })) {}

void compile_candidates(Instruments& instruments, VariantSearch& search, size_t first, size_t count,
                        const Instruments::Progress& progress) {
  const std::vector<std::string> errors =
      instruments.compile(search.compile_requests().subspan(first, count), progress);
  for (size_t i = 0; i < errors.size(); ++i) {
    if (!errors[i].empty()) search.reject(first + i, "is refused by the driver: " + errors[i]);
  }
}

}  // namespace ridge
