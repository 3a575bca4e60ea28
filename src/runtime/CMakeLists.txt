ridge_layer(USES base measure format text graph model backend/cpu backend/gpu backend/vulkan tune engine)
