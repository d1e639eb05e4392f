"""What users may send, and the pods that it becomes. Pure functions: nothing here touches a server."""
