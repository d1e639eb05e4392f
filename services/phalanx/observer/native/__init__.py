"""Native pods: adopts them as jobs, and writes back what their users look at."""
