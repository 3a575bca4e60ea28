ridge_layer(USES base measure format graph tune engine runtime)
