"""Other views of the state, for speed. Each catches up from a journal when it is read."""
