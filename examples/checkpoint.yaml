# Borrows an idle GPU. When it is preempted or paused it gets SIGTERM and saves its step; it goes on from there.
jobName: checkpoint
image: lab.invalid/busybox:1
resourcegpu: 1
preemptionAllowed: true
cmd: |
  step=$(cat /job/step 2>/dev/null || echo 0)
  trap 'echo "$step" >/job/step; echo "Saved step $step"; exit 1' TERM
  echo "Attempt $DLTS_ATTEMPT starts at step $step"
  while [ "$step" -lt 15 ]; do
    sleep 1
    step=$((step + 1))
  done
  echo "Done after $step steps"
