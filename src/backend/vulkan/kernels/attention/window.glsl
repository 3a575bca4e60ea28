// Where the pages of a window lie: in a ring that the span's slot holds or, while a span that is too long for that
// runs, in a copy of the ring with room for the span after it.

const uint RING_PAGES = (WINDOW + PAGE_TOKENS - 1) / PAGE_TOKENS + 1;

uint first_visible(uint position) { return WINDOW == 0 ? 0 : max(position + 1, WINDOW) - WINDOW; }

uint ring_page(Span span, uint page) { return span.slot * RING_PAGES + page % RING_PAGES; }

uint copied_page(uint span_index, Span span, uint page) {
  uint first = span_index * (RING_PAGES + 2) + span.first_row / PAGE_TOKENS;
  return first + page - first_visible(span.position) / PAGE_TOKENS;
}
