#include "base/local_time.h"

#include "base/time_parts.h"

namespace ridge {
namespace {

namespace chrono = std::chrono;

constexpr int kFirstYear = 1900;  // of std::tm

}  // namespace

LocalTime local_time_now() {
  const std::tm parts = present_time_parts();
  const chrono::local_days day{chrono::year(kFirstYear + parts.tm_year) / (parts.tm_mon + 1) / parts.tm_mday};
  return day + chrono::hours(parts.tm_hour) + chrono::minutes(parts.tm_min) + chrono::seconds(parts.tm_sec);
}

std::string format_time(LocalTime time, const std::string& pattern) {
  const chrono::local_days day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss clock(time - day);
  std::tm parts{};
  parts.tm_sec = static_cast<int>(clock.seconds().count());
  parts.tm_min = static_cast<int>(clock.minutes().count());
  parts.tm_hour = static_cast<int>(clock.hours().count());
  parts.tm_mday = static_cast<int>(static_cast<unsigned>(date.day()));
  parts.tm_mon = static_cast<int>(static_cast<unsigned>(date.month())) - 1;
  parts.tm_year = static_cast<int>(date.year()) - kFirstYear;
  parts.tm_wday = static_cast<int>(chrono::weekday(day).c_encoding());
  parts.tm_yday = static_cast<int>((day - chrono::local_days(date.year() / 1 / 1)).count());
  parts.tm_isdst = -1;
  return format_time_parts(parts, pattern);
}

}  // namespace ridge
