ridge_layer(USES base measure format graph backend/reference backend/cpu)
