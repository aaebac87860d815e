"""A task for the worker that runs whatever source a test gives it."""


def run(task, source):
    exec(source, {"note": task.note, "model": task.model})
