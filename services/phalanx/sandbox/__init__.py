"""Real servers and simulated kubelets on loopback, for trying Phalanx out and for testing it."""
