"""`Tensor`, the recorder that turns API calls into IR, and what runs the recorded programs."""
