ridge_layer(USES base measure format)
