"""`make bench`: Phalanx against the API server's own limit and against kube-scheduler, in one sandbox."""
