# The command's exit code is the job's result: this job is `failed`, and `submit --wait` exits with 3.
jobName: failing
image: lab.invalid/busybox:1
cmd: |
  echo "The loss is NaN" >&2
  exit 3
