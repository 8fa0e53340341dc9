# A pod to work in, for a day at most. Once it runs: jobmanager expose JOB ssh
# With an image that has Jupyter: jobmanager expose JOB jupyter
jobName: notebook
jobtrainingtype: RegularJob
image: lab.invalid/mpi:1
maxTimeSec: 86400
cmd: sleep infinity
