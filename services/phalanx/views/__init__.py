"""What people read of the views, whether from Postgres or through the API."""
