// DevicePlace of batch_layout.h: what images change about each row. It is written only for batches that have any.

struct Place {
  uvec3 lags;
  uint end_of_image;
  uvec3 block_lags;
  uint block_start;
};

BUFFER(Place, places);

// A pair's position for M-RoPE. The axis is a RopeAxis, stored as a float among the constants.
uint position_on_axis(uint position, uvec3 lags, float axis) {
  return position - (axis == 0 ? lags.x : axis == 1 ? lags.y : lags.z);
}
