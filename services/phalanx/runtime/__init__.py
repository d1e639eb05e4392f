"""What every service process shares: logs, health, metrics, retries and a clean stop."""
