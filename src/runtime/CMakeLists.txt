ridge_layer(USES base measure format hub text image graph model backend/cpu backend/gpu backend/vulkan backend/hip tune engine)
