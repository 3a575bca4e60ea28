// Where round_units.comp leaves a word of a block, so that direct.comp reads neighbouring words in neighbouring lanes.
// A run is eight tokens of `together` blocks.
uint rounded_word(uint units, uint together, uint token, uint block, uint word) {
  uint run = (token / 8 * units * 8 + block) / together * 4 + word;
  return (run * 8 + token % 8) * together + block % together;
}
