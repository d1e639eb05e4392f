"""Jobs, queues, nodes, quantities and the job state machine. Imports nothing else of ours."""
