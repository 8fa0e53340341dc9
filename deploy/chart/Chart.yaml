apiVersion: v2
name: jobmanager
description: Shares a Kubernetes GPU cluster among teams
version: 0.1.0
appVersion: 0.1.0
