ridge_layer(USES base format image graph)
