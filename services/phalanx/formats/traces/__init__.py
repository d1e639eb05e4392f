"""Public logs of workloads."""
