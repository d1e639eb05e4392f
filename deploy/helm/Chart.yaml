apiVersion: v2
name: phalanx
description: "A gang scheduler for Kubernetes: jobs in through Kafka, state out through SQL"
version: 0.1.0
appVersion: 0.1.0
