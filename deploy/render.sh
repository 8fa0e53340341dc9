#!/bin/sh
# Remakes manifests.yaml from the chart.
set -eu
cd "$(dirname "$0")"
manifests=$(helm template jobmanager chart --namespace jobmanager --values values.example.yaml)
printf '%s\n' "# Made from the chart by render.sh. docs/deploying.md says what to change in a copy." "$manifests" >manifests.yaml
