# Two GPUs, for ten minutes at most. A job with a time limit can start ahead of larger ones that wait.
jobName: hello, GPUs
image: lab.invalid/busybox:1
resourcegpu: 2
cpurequest: 4
memoryrequest: 1Gi
maxTimeSec: 600
cmd: |
  echo "This pod was given $DLTS_NUM_GPU_PER_WORKER GPUs"
  nvidia-smi -L 2>/dev/null || echo "There is no nvidia-smi here"
