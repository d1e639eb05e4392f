"""Simulated kubelets: one process that plays the kubelet of every node. No container runs."""
