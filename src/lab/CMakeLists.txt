ridge_layer(USES base measure format graph model tune engine runtime)
