#include "cli/console.h"

#include <algorithm>

#include "base/printable.h"
#include "base/terminal.h"
#include "base/text_format.h"
#include "base/utf8.h"
#include "cli/setting_flags.h"

namespace ridge {
namespace {

constexpr size_t kLongestLine = 2000;
constexpr size_t kLongestLabel = 48;  // so that the progress line never wraps on 80 columns
constexpr size_t kBarWidth = 20;
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

void print(std::string_view text) {
  static const bool terminal = is_terminal(Stream::Output);
  if (!terminal) return write_to(Stream::Output, text);
  std::string safe;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\n\t"), text.size());
    safe += printable(text.substr(0, end), end);
    safe += text.substr(end, 1);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  write_to(Stream::Output, safe);
}

void note(const Message& line) { write_to(Stream::Errors, printable(line.text(flag_name), kLongestLine) + "\n"); }

void complain(const Message& line) noexcept {
  write_to(Stream::Errors, "ridge: " + printable(line.text(flag_name), kLongestLine) + "\n");
}

void note_if_not_utf8(std::string_view text, std::string_view name) {
  const size_t valid = unicode::valid_prefix_size(text);
  if (valid == text.size()) return;
  note(format_text("{} is not UTF-8 at line {} and is read as raw bytes; convert it with iconv", name,
                   std::ranges::count(text.substr(0, valid), '\n') + 1));
}

void print_table(std::vector<TableRow> rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i], kLongestLine);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (alignment[i] == 'l' ? row[i] + padding : padding + row[i]) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  print(text);
}

void ProgressLine::show(std::string_view label, double fraction) {
  if (!is_terminal(Stream::Errors)) return;
  if (fraction >= 1) return erase();
  fraction = std::max(fraction, 0.0);
  const std::string bar(static_cast<size_t>(fraction * kBarWidth), '#');
  std::string line =
      format_text("[{:<{}}] {:3.0f}% {}", bar, kBarWidth, 100 * fraction, printable(label, kLongestLabel));
  if (line == shown_) return;
  write_to(Stream::Errors, kEraseLine + line);
  shown_ = std::move(line);
}

void ProgressLine::erase() noexcept {
  if (!shown_.empty()) write_to(Stream::Errors, kEraseLine);
  shown_.clear();
}

}  // namespace ridge
