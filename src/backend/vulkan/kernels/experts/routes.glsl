// What the kernels of a mixture share; expert_store.h has the same on the host's side.

// A token's routes are its chosen experts, best first, and then the shared ones.
struct Route {
  uint expert;
  float weight;
};

// An expert's place is its first word in the layer's buffer or, with STREAMED, in the buffer of passing experts.
const uint STREAMED = 0x80000000, ABSENT = 0xFFFFFFFF;

// A layer that has all its experts needs no table of places.
struct Slots {
  uint whole;
  uint routed;
  uint first_routed_word;  // the shared experts come first
  uint routed_words;
  uint shared_words;
};

uint whole_place(Slots slots, uint expert) {
  return expert < slots.routed ? slots.first_routed_word + expert * slots.routed_words
                               : (expert - slots.routed) * slots.shared_words;
}
#define PLACE_OF(expert) (slots.whole != 0 ? whole_place(slots, expert) : places[expert])

// Sorted rows that go to one expert, and that one workgroup multiplies.
struct Group {
  uint first_row;
  uint end_row;  // 0 if the group is unused
  uint place;
  uint is_shared;
};
