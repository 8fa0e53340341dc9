from jobmanager.cli import main

main(prog_name="jobmanager")
