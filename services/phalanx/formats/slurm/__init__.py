"""What Slurm and its users write: batch scripts, and accounting exports."""
