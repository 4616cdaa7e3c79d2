"""All of the model that needs torch: the network, its export, and the GPU runner."""
