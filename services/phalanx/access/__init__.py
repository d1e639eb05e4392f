"""Who a person is, what they may do, and doing it for them. The API and the dashboard share it."""
