#include "base/file_view.h"

#include "base/windows/win32.h"
#include "base/windows/zero_views.h"

namespace ridge {
namespace {

bool (*recover_at)(void* address);

// While one thread replaces a view, the others' reads of it are access violations.
LONG WINAPI on_exception(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  const bool is_fault =
      record.ExceptionCode == EXCEPTION_IN_PAGE_ERROR || record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION;
  const bool is_read = is_fault && record.ExceptionInformation[0] == EXCEPTION_READ_FAULT;
  return is_read && recover_at(std::bit_cast<void*>(record.ExceptionInformation[1])) ? EXCEPTION_CONTINUE_EXECUTION
                                                                                     : EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

void* map_view(const OpenFile& file, size_t bytes, std::error_code& error) {
  const OwnedHandle section(CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* start = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, bytes) : nullptr;
  if (start == nullptr) error = last_error();
  return start;
}

void unmap_view(void* start, size_t bytes) { unmap_views(start, bytes); }

// Unlocking pages that are not locked takes them out of the working set.
void release_view_pages(void* start, size_t bytes) { VirtualUnlock(start, bytes); }

void catch_unreadable_pages(bool (*recover)(void* address)) {
  recover_at = recover;
  AddVectoredExceptionHandler(0, on_exception);
}

bool replace_view_with_zeros(void* start, size_t bytes) {
  return UnmapViewOfFile(start) != FALSE && map_zero_views(start, bytes);
}

}  // namespace ridge
