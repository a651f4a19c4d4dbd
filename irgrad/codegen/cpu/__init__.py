"""Code for CPUs: vector loops, register-tiled contractions, and the step that launches them."""
