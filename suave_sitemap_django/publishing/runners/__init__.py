"""Where jobs run: in this process, in a pool of processes, or on Celery workers."""
