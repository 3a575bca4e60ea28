// What a product does to its inputs first. The including shader declares INPUTS; see input_steps() in products.h.

const bool NORM = (INPUTS & 1) != 0;
const bool WEIGHTED = (INPUTS & 3) != 0;    // by the norm's weights, by the inverse of AWQ's scales, or by both
const bool PREROTATED = (INPUTS & 4) != 0;  // the weights are of a rotated type, so the inputs need its whole rotation
