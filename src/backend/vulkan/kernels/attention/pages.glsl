// Finds a position's page. The including shader declares `pages`.

#include "attention/window.glsl"

uint page_of(uint span_index, Span span, uint position) {
  uint page = position / PAGE_TOKENS;
  if (UNCACHED) return first_tile_of_span(span_index, span.first_row, PAGE_TOKENS) + page;
  if (WINDOW == 0 || PAGED) return pages[span_index * table_pages + page];
  return ON_COPY ? copied_page(span_index, span, page) : ring_page(span, page);
}
