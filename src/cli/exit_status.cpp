#include "cli/exit_status.h"

#include <new>

#include "base/error.h"
#include "cli/console.h"

namespace ridge {

int report_errors(const std::function<int()>& work) noexcept {
  try {
    return work();
  } catch (const InputError& error) {
    complain(error.message());
    return kRefusedStatus;
  } catch (const OutOfMemory& error) {
    complain(error.message());
    return kRefusedStatus;
  } catch (const Interrupted&) {
    return kInterruptedStatus;
  } catch (const std::bad_alloc&) {
    complain("out of memory; close other programs, lower -c or use a smaller model");
    return kFailedStatus;
  } catch (const std::exception& error) {
    complain(message_of(error));
    return kFailedStatus;
  }
}

}  // namespace ridge
