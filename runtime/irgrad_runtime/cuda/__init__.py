"""Runs compiled steps on an NVIDIA GPU. Of CUDA it needs only the driver."""
