// What images change about each row.

BUFFER(Place, places);

// A pair's position for M-RoPE. The axis is a RopeAxis, stored as a float among the constants.
uint position_on_axis(uint position, Lags lags, float axis) {
  return position - (axis == 0 ? lags.x : axis == 1 ? lags.y : lags.z);
}
