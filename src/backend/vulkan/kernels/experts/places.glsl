// Finds an expert's place. The including shader declares `slots` and `places`.

uint whole_place(Slots slots, uint expert) {
  return expert < slots.routed ? slots.first_routed_word + expert * slots.routed_words
                               : (expert - slots.routed) * slots.shared_words;
}
#define PLACE_OF(expert) (slots.whole ? whole_place(slots, expert) : places[expert])
