"""Finding where compiled code departs from the interpreter, and shrinking what shows it."""
