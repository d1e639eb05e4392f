"""An installation of Phalanx of its own for each test, on the sandbox's real servers."""
