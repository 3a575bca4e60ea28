// An outlier is an input that holds more than 1 / MOST_OUTLIERS of its token's sum of squares. Models make such inputs
// for their attention sinks, and rounding them, or the weights that they meet, would swamp the rest of the product. So
// quantise.comp lists them for each token, and complete.comp multiplies them in f32.

const uint MOST_OUTLIERS = 8;
const uint NO_COLUMN = 0xFFFFFFFF;  // ends a list

struct Outlier {
  uint column;
  float value;
};
