"""Where tasks are performed: on this thread, on others, in helper processes or on an executor."""
